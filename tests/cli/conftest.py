import pytest

from tests.cli.shell import APP, Shell


@pytest.fixture
def shell(tmp_path):
    """A folder with an app in it, on the default SQLite back end."""
    with Shell(tmp_path, APP) as shell:
        yield shell

import pytest

from tests.chat import studio


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """The studio's agents wait for files in this test's folder, and leave theirs in it."""
    monkeypatch.setenv("STUDIO", str(tmp_path))
    return studio.gate

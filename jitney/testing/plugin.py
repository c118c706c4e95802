"""The pytest plugin. Every test run loads it wherever Jitney is installed, so it imports nothing until it is used."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from jitney.app import App
    from jitney.testing.crew import Crew


@pytest.fixture
def jitney_crew(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., "Crew"]]:
    """Start an app's crew on fresh state: jitney_crew(app, model=, replace=, crash_at=, **settings)."""
    from jitney.testing.crew import Crew

    with ExitStack() as crews:

        def start(app: "App", **options: Any) -> Crew:
            return crews.enter_context(Crew(app, tmp_path_factory.mktemp("jitney"), **options))

        yield start

"""The file of routes, read again whenever it changes."""

from pathlib import Path

import structlog

from jitney_core.errors import DefinitionError, InputError
from jitney_core.values.files import read_text
from jitney_supervisor.rollout.parsing import parse_routes
from jitney_supervisor.rollout.routes import Routes

_log = structlog.get_logger()

_LOOK_SECONDS = 1.0


class RoutesFile:
    def __init__(self, path: str | None) -> None:
        """A fault stops the start. Later, one only leaves the last good routes in force."""
        self._path = Path(path) if path else None
        self._text = read_text(self._path) if self._path else ""
        self._look_at = 0.0
        self._fault = ""
        self.routes = parse_routes(self._text, str(self._path)) if self._path else Routes()

    def reload(self, now: float) -> bool:
        """Whether `routes` has changed."""
        if self._path is None or now < self._look_at:
            return False
        self._look_at = now + _LOOK_SECONDS
        try:
            if (text := read_text(self._path)) == self._text:
                return False
            self._text = text
            self.routes, self._fault = parse_routes(text, str(self._path)), ""
        except (DefinitionError, InputError) as error:
            if str(error) != self._fault:
                self._fault = str(error)
                _log.error("keeping the routes as they were", reason=self._fault)
            return False
        _log.info("routes reloaded", routes=[rule.choice.route for rule in self.routes.rules])
        return True

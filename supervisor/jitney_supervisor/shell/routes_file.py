"""Routes as they are written in YAML or JSON."""

from pathlib import Path
from typing import Any, get_args

import structlog

from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans.documents import DocumentError, read_documents
from jitney_core.plans.model import Mode
from jitney_core.plans.parsing import Malformed, check_keys, located, parse_flag, parse_name, show
from jitney_core.tasks.requests import Choice
from jitney_core.values import Json
from jitney_core.values.files import read_text
from jitney_core.values.rules import Rule
from jitney_supervisor.scheduling.routes import VARIABLES, RouteRule, Routes, SplitKey

_ROUTES = 1_000


def parse_routes(text: str, source: str) -> Routes:
    if not text.strip():  # As a file is for a moment while it is being saved.
        raise DefinitionError(f"{source} is empty. For no routes, write [] in it.")
    try:
        documents = read_documents(text)
    except DocumentError as error:
        raise DefinitionError(f"{source}, line {error.line}: {error}") from None
    rules: dict[str, RouteRule] = {}
    for document in documents:
        try:
            for place, entry in _entries(document.data):
                with located(*place):
                    rule = _route(entry)
                    if rules.setdefault(rule.choice.route, rule) is not rule:
                        raise DefinitionError(f"There are two routes called {rule.choice.route!r}.")
                    if len(rules) > _ROUTES:
                        raise DefinitionError(f"There are more than {_ROUTES:,} routes, which is the limit.")
        except Malformed as error:
            raise DefinitionError(f"{source}, line {document.line_of(error.place)}: {error}") from None
    return Routes(list(rules.values()))


def _entries(data: Json) -> list[tuple[tuple[str | int, ...], Json]]:
    """A list of routes, bare or under `routes`, or a single one."""
    if isinstance(data, dict) and data.keys() == {"routes"}:
        return [(("routes", *place), entry) for place, entry in _entries(data["routes"])]
    if isinstance(data, list):
        return [((position,), entry) for position, entry in enumerate(data)]
    return [] if data is None else [((), data)]


def _route(data: Json) -> RouteRule:
    check_keys(data, _FIELDS, "A route")
    if data.get("name") is None:
        raise DefinitionError("A route needs a 'name'.")
    label, fields = f"Route {show(data['name'])}", {}
    for key, value in data.items():
        with located(key, prefix=f"{label}, {key!r}: "):  # A blank `when` or `percent` must not mean everyone.
            fields[key] = _FIELDS[key](value)
    if ("app" in fields) != ("version" in fields):
        raise DefinitionError(f"{label} needs both 'app' and 'version', or neither.")
    if "playbook" in fields and "mode" in fields:
        raise DefinitionError(f"{label} has 'playbook' and 'mode'. A task follows a playbook or is planned, not both.")
    chosen = {key: fields.pop(key) for key in ("playbook", "mode", "app", "version", "pool") if key in fields}
    return RouteRule(Choice(fields.pop("name"), **chosen), **fields)


def _when(source: Json) -> Rule:
    rule = Rule(source)
    if unknown := rule.names.difference(VARIABLES):
        raise DefinitionError(f"The rule reads {min(unknown)!r}. It may read: {', '.join(VARIABLES)}.")
    return rule


def _percent(value: Json) -> float:
    written = value.strip().removesuffix("%").strip() if isinstance(value, str) else str(value)
    if not written.replace(".", "", 1).isdecimal() or float(written) > 100:
        raise DefinitionError(f"It must be a number from 0 to 100, not {show(value)}.")
    return float(written)


def _version(value: Json) -> str:
    if isinstance(value, float):
        raise DefinitionError("Put the version in quotes. As numbers, 1.1 and 1.10 are the same.")
    return parse_name(str(value) if type(value) is int else value)


def _one_of(options: tuple[str, ...], value: Json) -> str:
    word = str(value).lower().replace("-", "_")
    if word not in options:
        raise DefinitionError(f"{show(value)} is not one of its choices. {nearest(word, options)}")
    return word


_FIELDS: dict[str, Any] = {
    "name": parse_name,
    "when": _when,
    "percent": _percent,
    "by": lambda value: _one_of(get_args(SplitKey), value),
    "shadow": parse_flag,
    "playbook": parse_name,
    "mode": lambda value: _one_of(get_args(Mode), value),
    "app": parse_name,
    "version": _version,
    "pool": parse_name,
}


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

"""How arguments become an HTTP request. They can reach its path, query and body, and never its host or headers."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Protocol
from urllib.parse import quote, urlencode

import httpx2

from jitney_core import values
from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans.manifest import Effect
from jitney_core.plans.parsing import check_keys, located, show
from jitney_core.values import Json, Schema
from jitney_tools.sources.secrets import Secrets

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^\W\d][\w-]*)\}")
_ORIGIN = re.compile(r"https?://[^/?#]+", re.IGNORECASE)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Request(NamedTuple):
    method: str
    url: str
    headers: httpx2.Headers
    content: bytes | None


class Endpoint(Protocol):
    @property
    def secrets(self) -> Secrets: ...

    def request(self, arguments: dict[str, Json]) -> Request:
        """Raises `InputError` for a value that cannot go in its place."""


def path_segment(name: str, value: Json) -> str:
    """Raises `InputError` for a value that would lead to another path."""
    text = as_text(value)
    # Some servers decode an escaped slash before they resolve dots.
    if not text or {".", ".."} & set(re.split(r"[/\\;]", text)):
        raise InputError(f"{name}: goes in a URL's path, so it cannot be {show(value)}.")
    return quote(text, safe="")


def with_query(url: str, pairs: list[tuple[str, str]]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(pairs)}" if pairs else url


def expand_headers(headers: Json, secrets: Secrets) -> dict[str, str]:
    expanded = {}
    for name, text in as_mapping(headers).items():
        with located(name, prefix=f"Header {show(name)}: "):
            if _PLACEHOLDER.search(as_text(text)):
                raise DefinitionError("An argument cannot go in a header. A variable is written ${NAME}.")
            expanded[name] = value = secrets.expand(as_text(text), name).strip()
            if not (HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise DefinitionError("A header is one line of ASCII, with no spaces in its name.")
    return expanded


class HttpEndpoint:
    """The `http` key of a file."""

    def __init__(self, data: Json, input: Schema) -> None:
        check_keys(data, ("method", "url", "headers", "query", "body"), "http")
        self.secrets = Secrets()
        self._fields = input.get("properties", {})
        self._placed: set[str] = set()
        with located("method"):
            self.method = str(data.get("method", "GET")).upper()
            if self.method not in _METHODS:
                raise DefinitionError(f"{show(data['method'])} is not a method. Methods: {', '.join(_METHODS)}.")
        with located("url"):
            self._url = self._parse_url(data.get("url"))
        with located("headers"):
            self._headers = expand_headers(data.get("headers") or {}, self.secrets)
        with located("query"):
            self._query = self._parse(as_mapping(data["query"])) if "query" in data else None
        with located("body"):
            self._body = self._parse(data["body"]) if "body" in data else None
        self._has_body = self._body is not None or self.method in ("POST", "PUT", "PATCH")

    @property
    def effect(self) -> Effect:
        return "read" if self.method in ("GET", "HEAD") else "write"

    def request(self, arguments: dict[str, Json]) -> Request:
        defaults = {name: field.get("default") for name, field in self._fields.items() if isinstance(field, dict)}
        arguments = {name: value for name, value in defaults.items() if value is not None} | arguments
        headers = httpx2.Headers({"Content-Type": "application/json"} if self._has_body else {})
        headers.update(self._headers)
        return Request(self.method, self._filled_url(arguments), headers, self._content(arguments))

    def _filled_url(self, arguments: dict[str, Json]) -> str:
        url = ""
        for part in self._url:
            if isinstance(part, str):
                url += part
                continue
            [name] = part
            value = arguments.get(name)
            url += quote(as_text(value), safe="") if "?" in url else path_segment(name, value)

        query = _fill(self._query, arguments) or {}
        if not self._has_body:
            query |= {name: value for name, value in self._rest(arguments).items() if f"{name}=" not in self._fixed}
        pairs = [
            (name, as_text(item))
            for name, value in query.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        return with_query(url, pairs)

    def _content(self, arguments: dict[str, Json]) -> bytes | None:
        if not self._has_body:
            return None
        return values.encode(self._rest(arguments) if self._body is None else _fill(self._body, arguments))

    @property
    def _fixed(self) -> set[str]:
        """The query parameters that the file sets, which no argument may replace."""
        written = "".join(part for part in self._url if isinstance(part, str)).partition("?")[2]
        return {*re.findall(r"[^&=]+=", written), *(f"{name}=" for name in self._query or ())}

    def _rest(self, arguments: dict[str, Json]) -> dict[str, Json]:
        return {name: value for name, value in arguments.items() if name not in self._placed}

    def _parse_url(self, text: Json) -> "_Text":
        if not isinstance(text, str):
            raise DefinitionError("It needs a url, such as https://shop.example/orders/{order_id}.")
        parts = self._parse_text(text.strip(), "")
        start = parts[0] if parts and isinstance(parts[0], str) else ""
        if not (origin := _ORIGIN.match(start)) or (origin.end() == len(start) and len(parts) > 1):
            raise DefinitionError("The url must start with http:// or https:// and a host that holds no argument.")
        try:
            httpx2.URL(origin[0])
        except httpx2.InvalidURL:
            raise DefinitionError("The url's host or port is not valid.") from None
        return parts

    def _parse(self, template: Json, place: str = "") -> Json:
        match template:
            case str():
                return self._parse_text(template, place)
            case list():
                return [self._parse(item, place) for item in template]
            case dict() if len(template) == 1 and None in template.values() and min(template) in self._fields:
                return self._parse_text(f"{{{min(template)}}}", place)  # YAML reads a bare {name} as a map.
            case dict():
                return {key: self._parse(item, key) for key, item in template.items()}
        return template

    def _parse_text(self, text: str, place: str) -> "_Text":
        """Variables are read now and arguments later, so neither can be taken for the other."""
        parts = _Text()
        for position, piece in enumerate(_PLACEHOLDER.split(text)):
            if position % 2:
                if piece not in self._fields:
                    raise DefinitionError(f"{{{piece}}} is not an argument. {nearest(piece, self._fields)}")
                self._placed.add(piece)
                parts.append((piece,))
            elif piece:
                parts.append(self.secrets.expand(piece, place))
        return parts


class _Text(list[str | tuple[str]]):
    """Fixed pieces, and the names of the arguments between them."""


def _fill(template: Json, arguments: dict[str, Json]) -> Json:
    """Text that is one placeholder gives the argument as it is, and leaves its key out if it is absent."""
    match template:
        case _Text([(name,)]):
            return arguments.get(name)
        case _Text():
            return "".join(part if isinstance(part, str) else as_text(arguments.get(part[0])) for part in template)
        case list():
            return [_fill(item, arguments) for item in template]
        case dict():
            return dict(_filled_items(template, arguments))
    return template


def _filled_items(template: dict[str, Json], arguments: dict[str, Json]) -> Iterator[tuple[str, Json]]:
    for key, item in template.items():
        match item:
            case _Text([(name,)]) if name not in arguments:
                continue
        yield key, _fill(item, arguments)


def as_text(value: Json) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else values.encode(value).decode()


def as_mapping(data: Json) -> dict[str, Json]:
    if not isinstance(data, dict):
        raise DefinitionError(f"Give a map of names to values, not {show(data)}.")
    return data

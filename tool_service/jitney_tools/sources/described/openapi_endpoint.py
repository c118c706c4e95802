"""How arguments become the request of an OpenAPI operation. Each stays text in its place, whatever it holds."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

import httpx2

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.plans.parsing import show
from jitney_core.values import Json
from jitney_tools.sources.described.target import Target
from jitney_tools.sources.endpoints import Request, as_text, path_segment, with_query
from jitney_tools.sources.secrets import Secrets

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
"""The styles that each place allows. The first is its default."""

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class Parameter(NamedTuple):
    argument: str
    name: str
    place: str
    style: str
    explode: bool
    is_json: bool = False


class Body(NamedTuple):
    media: str
    argument: str | None
    """The argument that is the whole body. With None, each argument that is no parameter is a field of it."""
    is_required: bool
    encodings: dict[str, Json]
    files: Sequence[str]


def is_json(media: str) -> bool:
    return re.fullmatch(r"\*/\*|\w+/([\w.*-]+\+)?json", media.partition(";")[0].strip().lower()) is not None


@dataclass
class OpenApiEndpoint:
    method: str
    server: str
    path: str
    parameters: list[Parameter]
    body: Body | None
    target: Target
    all_paths: Sequence[str]

    @property
    def secrets(self) -> Secrets:
        return self.target.secrets

    def request(self, arguments: dict[str, Json]) -> Request:
        """A default is left for the server to apply: sent in a PATCH, it would overwrite a value."""
        query: list[tuple[str, str]] = []
        headers, cookies, segments = httpx2.Headers(), [], {}
        for parameter in self.parameters:
            value = arguments.get(parameter.argument)
            if parameter.is_json and value is not None:
                value = values.encode(value).decode()
            if parameter.place == "path":
                segments[parameter.name] = _segment(parameter, value)
            elif value is None:
                continue
            elif parameter.place == "query":
                query += self._unreserved(parameter, list(_pairs(parameter, value)))
            elif parameter.place == "header":
                headers[parameter.name] = _header(parameter, value)
            else:
                cookies += [f"{quote(name, safe='')}={quote(text, safe='')}" for name, text in _pairs(parameter, value)]
        if cookies:
            headers["Cookie"] = "; ".join(cookies)
        content = self._content(arguments, headers)
        headers.update(self.target.headers)
        base, _, fixed = self.server.partition("?")
        url = base.rstrip("/") + self._path(segments)
        url += f"{'&' if '?' in url else '?'}{fixed}" if fixed else ""
        return Request(self.method, self.target.with_query(with_query(url, query)), headers, content)

    def _path(self, segments: dict[str, str]) -> str:
        path = PLACEHOLDER.sub(lambda found: segments[found[1]], self.path.partition("#")[0])
        # Many servers decode an escaped slash before they choose a route.
        if "%2F" in path:
            for other in self.all_paths:
                pattern = "[^/]+".join(map(re.escape, PLACEHOLDER.split(other.rstrip("/"))[::2]))
                if other != self.path and re.fullmatch(pattern, unquote(path).rstrip("/")):
                    raise InputError(f"The / in an argument would lead from {self.path} to {other}.")
        return path

    def _unreserved(self, parameter: Parameter, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """An object's keys become query parameters, and must not stand in for those that are set elsewhere."""
        others = {other.name for other in self.parameters if other.place == "query" and other is not parameter}
        fixed = re.findall(r"[?&]([^&=]+)", f"{self.server} {self.path}")
        if taken := {name for name, _ in pairs} & {*others, *self.target.query, *fixed} - {parameter.name}:
            raise InputError(f"{parameter.argument}: cannot have the key {min(taken)!r}, which is another parameter.")
        return pairs

    def _content(self, arguments: dict[str, Json], headers: httpx2.Headers) -> bytes | None:
        if not (body := self.body):
            return None
        placed = {parameter.argument for parameter in self.parameters}
        rest = {name: value for name, value in arguments.items() if name not in placed}
        if not rest and not body.is_required:
            return None
        value = rest[body.argument] if body.argument else rest
        if body.media.startswith(MULTIPART):
            encoded = httpx2.Request("POST", self.server, files=list(_parts(value, body.files)))
            headers["Content-Type"] = encoded.headers.get("Content-Type", FORM)  # With no parts, it has none.
            return encoded.read()
        if body.media.startswith(FORM):
            headers["Content-Type"] = FORM
            fields = ((_form_field(name, body.encodings.get(name) or {}), item) for name, item in value.items())
            return urlencode([pair for field, item in fields for pair in _pairs(field, item)]).encode()
        if is_json(body.media):
            headers["Content-Type"] = "application/json" if "*" in body.media else body.media
            return values.encode(value)
        headers["Content-Type"] = f"{body.media.partition(';')[0].replace('*', 'plain')}; charset=utf-8"
        return as_text(value).encode()


def _form_field(name: str, encoding: dict[str, Json]) -> Parameter:
    style = encoding.get("style", "form")
    return Parameter(name, name, "body", style, encoding.get("explode", style == "form"), not encoding.get("style"))


def _pairs(parameter: Parameter, value: Json) -> Iterator[tuple[str, str]]:
    """A value as the names and texts of a query or a form."""
    if value is None or value in ([], {}):
        return
    if parameter.style == "deepObject":
        yield from _bracketed(parameter.name, value)
    elif isinstance(value, dict) and parameter.is_json:
        yield parameter.name, as_text(value)
    elif isinstance(value, dict) and parameter.explode:
        for key, item in value.items():
            yield from _pairs(parameter._replace(name=key, is_json=True), item)
    elif isinstance(value, list) and parameter.explode:
        yield from ((parameter.name, as_text(item)) for item in value if item is not None)
    else:
        yield parameter.name, _joined(parameter, value, _DELIMITERS.get(parameter.style, ","))


def _bracketed(name: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if re.search(r"[\[\]]", str(key)):
                raise InputError(f"{name}: a key cannot hold a square bracket, as {show(key)} does.")
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, as_text(value)


def _items(parameter: Parameter, value: Json) -> list[str]:
    if not isinstance(value, dict):
        return [as_text(item) for item in (value if isinstance(value, list) else [value])]
    if parameter.explode:
        return [f"{key}={as_text(item)}" for key, item in value.items()]
    return [as_text(part) for pair in value.items() for part in pair]


def _joined(parameter: Parameter, value: Json, delimiter: str) -> str:
    items = _items(parameter, value)
    # Servers decode before they split, so no escape would keep such an item whole.
    if isinstance(value, list | dict) and (split := next((item for item in items if delimiter in item), None)):
        raise InputError(f"{parameter.argument}: its items are joined by {delimiter!r}, so none can be {show(split)}.")
    return delimiter.join(items)


def _segment(parameter: Parameter, value: Json) -> str:
    if parameter.style == "matrix":
        pairs = _pairs(parameter, value)
        return "".join(f";{quote(name, safe='')}={path_segment(parameter.argument, text)}" for name, text in pairs)
    is_label = parameter.style == "label"
    text = _joined(parameter, value, "." if is_label and parameter.explode else ",")
    segment = path_segment(parameter.argument, text)
    if isinstance(value, list | dict):
        segment = segment.replace("%2C", ",").replace("%3D", "=")
    return f".{segment}" if is_label else segment


def _header(parameter: Parameter, value: Json) -> str:
    text = _joined(parameter, value, ",")
    if not (text.isascii() and text.isprintable() and text == text.strip()):
        raise InputError(
            f"{parameter.argument}: goes in a header, so it must be one line of ASCII with no spaces at its ends, "
            f"unlike {show(value)}."
        )
    return text


def _parts(fields: dict[str, Json], files: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        for item in (item for item in (value if isinstance(value, list) else [value]) if item is not None):
            if name not in files:
                yield name, (None, as_text(item).encode(), "application/json" if isinstance(item, dict) else None)
                continue
            try:
                yield name, (name, base64.b64decode(as_text(item), validate=True))
            except ValueError:
                raise InputError(f"{name}: must be a file's bytes in base64 (got {show(item)}).") from None

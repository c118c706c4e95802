"""The operations of an OpenAPI 3 document as tools. Parameters and the body's fields are all arguments, by name."""

import re
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NoReturn
from urllib.parse import urljoin

import httpx2

from jitney_core.errors import DefinitionError
from jitney_core.values import Json, Schema, schemas
from jitney_tools.contracts.contract import Contract
from jitney_tools.sources.described.documents import Documents
from jitney_tools.sources.described.entry import Operation
from jitney_tools.sources.described.openapi_endpoint import (
    FORM,
    MULTIPART,
    PLACEHOLDER,
    STYLES,
    Body,
    OpenApiEndpoint,
    Parameter,
    is_json,
)
from jitney_tools.sources.described.openapi_schemas import Node, References, SchemaConverter
from jitney_tools.sources.described.target import Target
from jitney_tools.sources.endpoints import HEADER_NAME
from jitney_tools.sources.http import HttpTool

_READS = ("get", "head", "options")
_METHODS = (*_READS, "post", "put", "patch", "delete", "trace", "query")
_OWN_HEADERS = {"accept", "content-type", "content-length", "authorization", "proxy-authorization", "cookie", "host"}
_OWN_HEADERS |= {"connection", "transfer-encoding", "upgrade", "idempotency-key", "traceparent"}
_OWN_HEADERS |= {"x-http-method-override", "x-http-method", "x-method-override"}
_SPREADABLE = {"type", "properties", "required", "additionalProperties", "description"}
_TEXT = re.compile(r"text/|\*/\*|[^;]*(json|xml|yaml)", re.IGNORECASE)


class OpenApi:
    def __init__(self, documents: Documents, target: Target, client: httpx2.AsyncClient) -> None:
        self._references = References(documents)
        self._root = self._references.lookup(documents.root)
        self._target = target
        self._client = client
        data = self._root.data if isinstance(self._root.data, dict) else {}
        if "swagger" in data:
            raise DefinitionError("It is Swagger 2. Convert it to OpenAPI 3 first.")
        if not str(data.get("openapi")).startswith("3"):
            raise DefinitionError("It is not an OpenAPI 3 document, which has a key such as 'openapi: 3.1.0'.")
        self._paths = [path for path in self._root.child("paths").data if not path.startswith("x-")]

    def operations(self) -> list[Operation]:
        operations = []
        for path in self._paths:
            try:
                item = self._references.follow(self._root.child("paths").child(path))
            except DefinitionError as error:
                operations.append(Operation("", path, partial(_refuse, error)))
                continue
            for method in (key for key in item.data if key.lower() in _METHODS):
                operation = self._references.follow(item.child(method))
                build = partial(self._tool, method.upper(), path, item, operation)
                id = str(operation.data.get("operationId") or "")
                operations.append(Operation(id, f"{method.upper()} {path}", build))
        return operations

    def _tool(self, method: str, path: str, item: Node, operation: Node, name: str) -> HttpTool:
        if method == "TRACE":
            raise DefinitionError("TRACE would return the request's credentials.")
        if not path.startswith("/"):
            raise DefinitionError("Its path does not start with /.")
        converter = SchemaConverter(self._references, is_result=False)
        input: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        parameters = self._add_parameters(input, path, item, operation, converter)
        body = self._add_body(input, self._references.follow(operation.child("requestBody")), converter)
        input = converter.finish(input)
        schemas.faults(input, {})  # Which compiles it.
        texts = (str(operation.data.get(key) or "").strip() for key in ("summary", "description"))
        contract = Contract(
            name=name,
            description="\n\n".join(dict.fromkeys(filter(None, texts))) or f"{method} {path}",
            input=input,
            output=self._output(method, operation),
            effect="read" if method.lower() in _READS else "write",
        )
        server = self._server(operation, item)
        endpoint = OpenApiEndpoint(method, server, path, parameters, body, self._target, self._paths)
        return HttpTool(contract, endpoint, self._client)

    def _server(self, operation: Node, item: Node) -> str:
        """The first of the nearest list of servers that can be trusted."""
        refusals = []
        servers: Json = next(filter(None, (node.data.get("servers") for node in (operation, item, self._root))), [{}])
        for server in servers:
            url = server.get("url") or "/"
            for name, variable in (server.get("variables") or {}).items():
                url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
            try:
                return self._target.address(urljoin(self._root.base, url), self._root.base)
            except DefinitionError as error:
                refusals.append(error)
        raise refusals[0]

    def _add_parameters(
        self, input: Schema, path: str, item: Node, operation: Node, converter: SchemaConverter
    ) -> list[Parameter]:
        declared = {("path", name): Node({"schema": {"type": "string"}}, "") for name in PLACEHOLDER.findall(path)}
        for owner in (item, operation):
            for data in owner.data.get("parameters") or ():
                node = self._references.follow(Node(data, owner.base))
                place, name = node.data["in"], str(node.data["name"])
                if (place, name) in declared if place == "path" else not self._is_fixed(place, name):
                    declared[place, name] = node
        counts = Counter(name for _, name in declared)
        parameters = []
        for (place, name), node in declared.items():
            if place not in STYLES or (style := node.data.get("style", STYLES[place][0])) not in STYLES[place]:
                raise DefinitionError(f"Parameter {name!r} has a place or a style that OpenAPI 3.1 does not have.")
            if place in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
                raise DefinitionError(f"{name!r} cannot be the name of a {place}.")
            argument = name if counts[name] == 1 else f"{place}_{name}"
            if argument in input["properties"]:
                raise DefinitionError(f"Two of its parameters would be called {argument!r}.")
            media = next(iter(node.child("content").data), None)
            described = (node.child("content").child(media) if media else node).child("schema")
            schema = converter.convert(self._references.follow(described))
            input["properties"][argument] = _with_description(schema, node)
            if place == "path" or node.data.get("required") is True:
                input["required"].append(argument)
            explode = node.data.get("explode", style == "form")
            parameters.append(Parameter(argument, name, place, style, explode, bool(media and is_json(media))))
        return parameters

    def _is_fixed(self, place: str, name: str) -> bool:
        """What the entry or the HTTP client sets is no argument, so that a caller cannot replace it."""
        headers = {header.lower() for header in self._target.headers}
        if place == "header":
            return name.lower() in _OWN_HEADERS | headers
        return "cookie" in headers if place == "cookie" else name in self._target.query

    def _add_body(self, input: Schema, request: Node, converter: SchemaConverter) -> Body | None:
        if not (offered := list(request.child("content").data)):
            return None
        media = min(offered, key=_preference)
        if not (is_json(media) or media.startswith((FORM, MULTIPART)) or _TEXT.match(media)):
            raise DefinitionError(f"Its body is {', '.join(offered)}, and only JSON, forms and text can be sent.")
        content = request.child("content").child(media)
        node = self._references.follow(content.child("schema"))
        schema = converter.convert(node)
        if media.startswith((FORM, MULTIPART)):
            schema = {"type": "object"} | schema
        elif not is_json(media):
            if schema.get("type", "string") != "string":
                raise DefinitionError(f"Its body is an object in {media}, and objects are sent only as JSON or forms.")
            schema = {"type": "string"} | schema
        fields = schema.get("properties", {}) if isinstance(schema, dict) else {}
        files = [name for name in fields if media.startswith(MULTIPART) and self._is_file(node, name)]
        for name in files:
            fields[name]["description"] = f"{fields[name].get('description', '')} A file's bytes, in base64.".strip()

        is_required = request.data.get("required") is True
        body = Body(media, None, is_required, content.child("encoding").data, files)
        is_plain = fields and schema.keys() <= _SPREADABLE and not schema.get("additionalProperties")
        required = schema.get("required", []) if is_plain else []
        if is_plain and fields.keys().isdisjoint(input["properties"]) and fields.keys() >= set(required):
            sent = {name: field for name, field in fields.items() if not converter.goes_the_other_way(node, name)}
            input["properties"] |= sent
            if is_required:
                input["required"] += required
            elif required:
                input["dependentRequired"] = dict.fromkeys(sent, required)
            return body
        argument = "request_body" if "body" in input["properties"] else "body"
        input["properties"][argument] = _with_description(schema, request)
        input["required"] += [argument] if is_required else []
        return body._replace(argument=argument)

    def _is_file(self, form: Node, name: str) -> bool:
        def holds_file(node: Node) -> bool:
            data, base = self._references.follow(node)
            inner = [*data.get("anyOf", ()), *([data["items"]] if "items" in data else ())]
            is_binary = data.get("format") == "binary" or "contentMediaType" in data
            return is_binary or any(holds_file(Node(part, base)) for part in inner if "$ref" not in part)

        return holds_file(form.child("properties").child(name))

    def _output(self, method: str, operation: Node) -> Schema:
        """Empty, and so unchecked, unless every success has a JSON schema that can be used."""
        responses = operation.child("responses")
        successes = [code for code in responses.data if code.startswith("2")]
        contents = [self._references.follow(responses.child(code)).child("content") for code in successes]
        offered = [media for content in contents for media in content.data]
        if offered and not any(map(_TEXT.match, offered)) and method != "HEAD":
            raise DefinitionError(f"It returns {', '.join(offered)}, and a result must be JSON or text.")
        if method == "HEAD" or not contents or not all(any(map(is_json, content.data)) for content in contents):
            return {}
        converter = SchemaConverter(self._references, is_result=True)
        with suppress(DefinitionError):
            nodes = (content.child(min(content.data, key=_preference)).child("schema") for content in contents)
            branches = [converter.convert(self._references.follow(node)) for node in nodes]
            output = converter.finish(branches[0] if len(branches) == 1 else {"anyOf": branches})
            schemas.faults(output, None)
            return output
        return {}


def _preference(media: str) -> tuple[bool, ...]:
    is_plain_json = media.startswith("application/json") and "+" not in media
    ranks = (is_plain_json, is_json(media), media.startswith(FORM), media.startswith(MULTIPART), _TEXT.match(media))
    return tuple(not rank for rank in ranks)


def _with_description(schema: Json, owner: Node) -> Json:
    description = owner.data.get("description")
    return schema | {"description": str(description)} if description and isinstance(schema, dict) else schema


def _refuse(error: DefinitionError, name: str) -> NoReturn:
    raise error

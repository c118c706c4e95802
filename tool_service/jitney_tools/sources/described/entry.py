"""An entry of a tools file that names a description. It names the operations, and picks those that become tools."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import httpx2

from jitney_core import limits
from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.plans.parsing import Malformed, located, show
from jitney_core.values import Json
from jitney_tools.contracts.tool import LeftOut
from jitney_tools.sources.described.documents import Documents, NotFetched
from jitney_tools.sources.described.target import Target
from jitney_tools.sources.http import HttpTool

_COMMON_KEYS = ("url", "headers", "query", "imports", "only", "prefix")
KEYS = {"openapi": ("openapi", *_COMMON_KEYS), "wsdl": ("wsdl", *_COMMON_KEYS, "port", "soap_headers", "wsse")}
"""The keys of an entry, by the key that names its description."""


class Operation(NamedTuple):
    id: str
    """What the description calls it. That may be empty, or the same as another's."""
    place: str
    """What tells it from every other, such as `GET /orders/{id}`."""
    build: Callable[[str], HttpTool]
    """Makes the tool under a name. It raises `DefinitionError` if the operation cannot be supported."""


def described_tools(
    kind: str, entry: dict[str, Json], folder: Path, client: httpx2.AsyncClient, files: set[Path]
) -> list[HttpTool | LeftOut]:
    """Raises `Malformed` or `NotFetched`. The local files that it reads are added to `files`."""
    target = Target(entry)
    prefix, only = entry.get("prefix") or "", _texts(entry, "only") if "only" in entry else None
    if not isinstance(prefix, str) or _as_name(f"a{prefix}a") != f"a{prefix}a":
        raise Malformed(f"A prefix is made of letters, digits, _ and -, unlike {show(prefix)}.", ("prefix",))
    with located("imports"):
        imports = [target.expand_text(place) for place in _texts(entry, "imports")]
    with located(kind, prefix=f"{show(entry[kind])}: "):
        documents = Documents(target.expand_text(entry[kind]), imports, folder, target, files)
        try:
            operations = _named(_operations(kind, entry, documents, target, client))
        except (DefinitionError, InputError, NotFetched) as error:
            masked = target.secrets.mask_error(str(error))
            raise (NotFetched if isinstance(error, NotFetched) else DefinitionError)(masked) from None

    tools: list[HttpTool | LeftOut] = []
    unmatched = dict.fromkeys(only or ())
    for name, operation in operations.items():
        aliases = {name, operation.id, operation.place}
        if only is not None and aliases.isdisjoint(only):
            continue
        unmatched = {wanted: None for wanted in unmatched if wanted not in aliases}
        try:
            tools.append(_built(operation, prefix + name))
        except NotFetched as error:
            raise NotFetched(target.secrets.mask_error(str(error))) from None
        except (DefinitionError, InputError) as error:
            reason = target.secrets.mask_error(f"{operation.place} of {entry[kind]} cannot be a tool. {error}")
            tools.append(LeftOut(prefix + name, reason, was_asked_for=only is not None))
    if tools and all(isinstance(tool, LeftOut) for tool in tools) and only is None:
        reasons = " ".join(tool.reason for tool in tools[:3] if isinstance(tool, LeftOut))
        raise Malformed(f"No operation can be used. {reasons}", (kind,))
    for name in unmatched:
        reason = f"{entry[kind]} has no operation {name!r}. {nearest(name, operations)}"
        tools.append(LeftOut(prefix + name, reason, was_asked_for=True))
    return tools


# A description may hold any value in any place, and these are what reading one of the wrong shape raises.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


def _operations(
    kind: str, entry: dict[str, Json], documents: Documents, target: Target, client: httpx2.AsyncClient
) -> list[Operation]:
    try:
        if kind == "openapi":
            from jitney_tools.sources.described.openapi import OpenApi

            operations = OpenApi(documents, target, client).operations()
        else:
            from jitney_tools.sources.described.wsdl import Wsdl

            operations = Wsdl(entry, documents, target, client).operations()
    except ModuleNotFoundError as error:
        extra = "openapi" if kind == "openapi" else "soap"
        raise DefinitionError(f"Reading it needs {error.name}: pip install 'jitney[{extra}]'") from None
    except (DefinitionError, InputError):
        raise
    except _WRONG_SHAPE as error:
        raise DefinitionError(f"It is not a valid description: {error!r}.") from None
    if not operations:
        raise DefinitionError("It describes no operations.")
    return operations


def _built(operation: Operation, name: str) -> HttpTool:
    try:
        return operation.build(name)
    except (DefinitionError, InputError):
        raise
    except _WRONG_SHAPE as error:
        raise DefinitionError(f"Its description is not valid: {error!r}.") from None


def _named(operations: list[Operation]) -> dict[str, Operation]:
    """Operations that would share a name all get their place added, so that no name depends on their order."""
    names = [_as_name(operation.id) or _as_name(operation.place.lower()) for operation in operations]
    counts = Counter(names)
    named: dict[str, Operation] = {}
    for name, operation in sorted(zip(names, operations, strict=True), key=lambda pair: pair[1].place):
        if counts[name] > 1 and operation.id:
            name = _as_name(f"{name}_{operation.place.removesuffix(f' {operation.id}').lower()}")
        unique, number = name, 1
        while unique in named or (unique != name and unique in counts):
            number += 1
            unique = f"{name}_{number}"
        named[unique] = operation
    return named


def _as_name(text: str) -> str:
    """A dot goes too, since it would be read as the end of an app's name."""
    return "_".join(re.findall(r"[\w-]+", text))[: limits.NAME_CHARACTERS]


def _texts(entry: dict[str, Json], key: str) -> list[str]:
    given = entry.get(key, [])
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise Malformed(f"{key!r} is a list of texts, not {show(given)}.", (key,))
    return texts

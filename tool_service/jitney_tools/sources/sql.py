"""A parameterised SQL statement as a tool. Arguments are bound, and never become part of its text."""

import re

from jitney_core import values
from jitney_core.errors import DefinitionError, nearest
from jitney_core.plans.manifest import Effect
from jitney_core.plans.parsing import check_keys, located
from jitney_core.values import Json, Schema
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.tool import SchemaTool, ToolContext
from jitney_tools.sources.databases import Databases

_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_PARAMETER = re.compile(r"(?<![:\w\\]):(\w+)(?![:\w])")
_PIECE = re.compile(rf"{_NOT_CODE.pattern}|(?P<cast>(?<![:\w]):\w+(?=::))", re.DOTALL)
_CALLER = ("caller_tenant", "caller_user")


class SqlStatement:
    """The `sql` key of a file."""

    def __init__(self, data: Json, input: Schema, databases: Databases) -> None:
        check_keys(data, ("database", "query"), "sql")
        for key in ("database", "query"):
            if not (isinstance(data.get(key), str) and data[key].strip()):
                raise DefinitionError(f"sql needs a {key!r}, as text.")
        with located("database"):
            self.database = databases.at(data["database"].strip())
        self.text = _PIECE.sub(_for_sqlalchemy, data["query"])
        code = _NOT_CODE.sub(" ", self.text)
        self.parameters = set(_PARAMETER.findall(code))
        known = [*input.get("properties", ()), *_CALLER]
        with located("query"):
            if unknown := min(self.parameters.difference(known), default=None):
                raise DefinitionError(f"The query uses :{unknown}, which is not an argument. {nearest(unknown, known)}")
            if pasted := next((name for name in known if f"{{{name}}}" in data["query"]), None):
                raise DefinitionError(f"An argument is never pasted into a query. Write :{pasted}, with no quotes.")
            if ";" in code.strip().removesuffix(";"):
                raise DefinitionError("A query is one statement. Put several in a Python tool.")
        only_selects = re.match(r"[\s(]*(select|with)\b", code, re.IGNORECASE) and not re.search(
            r"\b(insert|update|delete|merge|into)\b", code, re.IGNORECASE
        )
        self.effect: Effect = "read" if only_selects else "write"


class SqlTool(SchemaTool):
    def __init__(self, contract: Contract, statement: SqlStatement) -> None:
        self.contract = contract
        self._statement = statement

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        given = self.interpret(arguments) | dict(zip(_CALLER, (context.tenant, context.user), strict=True))
        bound = {name: _bindable(given[name]) for name in self._statement.parameters}
        return await self._statement.database.run(self._statement.text, bound, read_only=self.contract.effect == "read")


def _for_sqlalchemy(piece: re.Match[str]) -> str:
    """It would find a parameter even in a quoted text or a comment, and miss the one in `:id::int`."""
    return f"({piece[0]})" if piece["cast"] else _PARAMETER.sub(r"\\\g<0>", piece[0])


def _bindable(value: Json) -> Json:
    return values.encode(value).decode() if isinstance(value, list | dict) else value

"""The tools that `tools.builtin` can ask for."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Annotated, Any

from pydantic import Field

from jitney_core.errors import DefinitionError, ErrorKind, InputError, ServiceError, ToolError
from jitney_core.services.memory import RECALL, Hit, Recall
from jitney_core.services.operations import UNAVAILABLE, Caller, Requester
from jitney_core.settings.services import ToolSettings
from jitney_tools.contracts.tool import Tool, ToolContext
from jitney_tools.sources import arithmetic
from jitney_tools.sources.databases import Databases
from jitney_tools.sources.python import PythonTool

_QUERY_SECONDS = 10


def built_in(settings: ToolSettings, services: Requester | None, stack: AsyncExitStack) -> list[Tool]:
    makers: dict[str, Callable[[], Tool]] = {
        "calculate": _calculate,
        "search": lambda: _search(services),
        "query_db": lambda: _query_db(settings, stack),
    }
    return [makers[name]() for name in dict.fromkeys(settings.builtin)]


def _calculate() -> Tool:
    async def calculate(expression: Annotated[str, Field(max_length=arithmetic.LONGEST)]) -> float:
        """Work out a sum exactly, such as (19.99 + 5) * 3, round(200 / 7, 2) or sqrt(2) ** 3."""
        return arithmetic.evaluate(expression)

    return PythonTool(calculate, effect="read", not_for="Algebra, dates or units.")


def _search(services: Requester | None) -> Tool:
    async def search(
        call: ToolContext, query: str, k: Annotated[int, Field(ge=1, le=50)] = 5, scope: str | None = None
    ) -> list[dict[str, Any]]:
        """Search long-term memory: documents, policies and facts that were stored earlier. The best match is first."""
        assert services, "Whoever hosts the service gives it a way to reach memory."
        try:
            request = Recall(query, call.tenant, scope, k=k)
            # With no agent named, a call that has no user would pass for an operator's, and see every user's memories.
            caller = Caller(call.tenant, call.user, agent="search", traceparent=call.traceparent)
            found = await services.request(RECALL, request, caller)
        except InputError as error:
            raise ToolError(str(error), code="invalid_arguments") from None
        except ServiceError as error:
            kind: ErrorKind = "transient" if error.code == UNAVAILABLE else "fatal"
            raise ToolError(str(error), code=error.code, kind=kind) from None
        if found.degraded and not found.hits:  # An empty list would say that memory holds nothing on the subject.
            reason = "A part of memory search is down, and the rest found nothing. Try the document's own words."
            raise ToolError(reason, code="degraded", kind="recoverable")
        return [_search_result(hit, degraded=found.degraded) for hit in found.hits]

    return PythonTool(search, effect="read", not_for="The web, or live records.")


def _search_result(hit: Hit, *, degraded: bool) -> dict[str, Any]:
    """A model sees only the start of a long text, so the part that matched is given as well."""
    notes = {"degraded": degraded, "passage": hit.passage if hit.passage != hit.text else ""}
    present = {name: note for name, note in notes.items() if note}
    return {"id": hit.id, **present, "text": hit.text, "source": hit.source, "at": hit.at}


def _query_db(settings: ToolSettings, stack: AsyncExitStack) -> Tool:
    databases = Databases(settings.max_rows)
    stack.callback(databases.close)
    try:
        database = databases.at(settings.database)
    except DefinitionError as error:
        raise DefinitionError(f"tools.database: {error}") from None
    dialect = database.engine.dialect.name

    async def query_db(call: ToolContext, sql: Annotated[str, Field(max_length=20_000)]) -> dict[str, Any]:
        # The caller writes the query, so it can read any row. This is no `allow` rule, which a file could replace.
        if not {call.tenant, "*"} & set(settings.database_tenants):
            who = f"tenant {call.tenant!r}" if call.tenant else "a call with no tenant"
            raise ToolError(
                f"query_db does not serve {who}, since it would show every row of the database. "
                "List the tenants that may see them all in the setting tools.database_tenants.",
                code="forbidden",
            )
        # A second statement could end the read-only transaction. Quoting differs too much to tell if a ; is in text.
        if dialect != "sqlite" and ";" in sql.strip().removesuffix(";"):
            raise ToolError("Send one statement, with no semicolon in it.", code="read_only")
        return await database.run(sql, None, read_only=True)

    tables = "sqlite_master" if dialect == "sqlite" else "information_schema.columns"
    return PythonTool(
        query_db,
        description=f"Run one SELECT on the {dialect} database, and get up to {settings.max_rows} rows. "
        f"Its tables are listed in {tables}.",
        not_for="Changing data.",
        errors={"timeout": "Ask for less.", "sql_error": f"Check the names in {tables}."},
        effect="read",
        timeout=_QUERY_SECONDS,
        retries=0,
        breaker=0,  # One caller's heavy queries say nothing of the database's health.
    )

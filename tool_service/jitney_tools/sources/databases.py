"""Running one SQL statement with bound values, through SQLAlchemy. A read cannot write, and either can be stopped."""

import math
import sqlite3
import threading
from collections.abc import Callable, Mapping, MutableSequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jitney_core.errors import DefinitionError, ToolError, shorten
from jitney_core.values import Json
from jitney_tools.contracts.tool import Unsure, run_in_thread_to_end
from jitney_tools.sources.secrets import Secrets

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

_SQLITE_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_SQLITE_PREPARED = {sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
"""A virtual table, such as json_each or a full-text index, prepares these as it opens. `query_only` lets none write."""
_SQLITE_READ_PRAGMAS = {"data_version", "table_info", "table_xinfo", "index_list", "index_info", "foreign_key_list"}
_SQLITE_VALUE_BYTES = 32 * 1024 * 1024
_SERVERS = ("postgresql", "mysql", "mariadb")
_PASSING_STATES = ("08", "40", "53", "57")
"""SQLSTATE classes: the connection, a deadlock, resources, a shutdown."""
_ROLLED_BACK = ("23", "40001", "40002", "40P01", "SQLITE_CONSTRAINT", "SQLITE_BUSY", "SQLITE_LOCKED")
"""A deferred constraint, or a conflict with another transaction."""


class Databases:
    """Tools with the same URL share a pool, which outlives a reload."""

    def __init__(self, max_rows: int) -> None:
        self._max_rows = max_rows
        self._open: dict[str, Database] = {}

    def at(self, url: str) -> "Database":
        if url not in self._open:
            self._open[url] = Database(url, self._max_rows)
        return self._open[url]

    def close(self) -> None:
        for database in self._open.values():
            database.engine.dispose()


class Database:
    def __init__(self, written_url: str, max_rows: int) -> None:
        self._secrets = Secrets()
        self._max_rows = max_rows
        self.engine = _engine(self._secrets.expand(written_url))

    async def run(self, sql: str, bound: Mapping[str, Json] | None, *, read_only: bool) -> dict[str, Json]:
        """With no `bound`, the text goes to the database as it is."""
        stop = _Stop()
        return await run_in_thread_to_end(lambda: self._transact(sql, bound, read_only, stop), "sql", stop.request)

    def _transact(self, sql: str, bound: Mapping[str, Json] | None, read_only: bool, stop: "_Stop") -> dict[str, Json]:
        from sqlalchemy.exc import DBAPIError, StatementError

        try:
            connection = self.engine.connect()
        except DBAPIError as error:
            raise ToolError(self._explain(error), code="unreachable", kind="transient") from None
        with connection:
            try:
                self._prepare(connection, read_only, stop)
                result = self._execute(connection, sql, bound, read_only)
            except StatementError as error:  # Leaving the `with` rolls back.
                raise self._refusal(error, stop) from None
            except OverflowError:
                raise ToolError("A number is too large for the database.", code="invalid_arguments") from None
            finally:
                stop.interrupt = None
            if not read_only:
                try:
                    connection.commit()
                except DBAPIError as error:
                    if _was_rolled_back(error):
                        raise self._refusal(error, stop) from None
                    code = "connection_lost" if error.connection_invalidated else "sql_error"
                    raise Unsure(self._explain(error), code=code) from None
        return result

    def _prepare(self, connection: "Connection", read_only: bool, stop: "_Stop") -> None:
        driver: Any = connection.connection.driver_connection
        if isinstance(driver, sqlite3.Connection):
            driver.set_progress_handler(stop.is_set, 10_000)
            driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _SQLITE_VALUE_BYTES)
            driver.execute("BEGIN")  # The driver would not begin one for a statement that opens with WITH.
            if read_only:
                driver.execute("PRAGMA query_only = ON")
                driver.set_authorizer(_only_reads)
            return
        stop.interrupt = getattr(driver, "cancel", None)
        if read_only:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")

    def _execute(
        self, connection: "Connection", sql: str, bound: Mapping[str, Json] | None, read_only: bool
    ) -> dict[str, Json]:
        from sqlalchemy import text

        options = {"stream_results": read_only}
        if bound is None:
            result = connection.exec_driver_sql(sql, execution_options=options | {"no_parameters": True})
        else:
            result = connection.execute(text(sql), bound, execution_options=options)
        with result:
            columns = _distinct(list(result.keys())) if result.returns_rows else []
            rows = result.fetchmany(self._max_rows + 1) if result.returns_rows else []
            if result.returns_rows and not read_only:
                count = len(rows) + sum(1 for _ in result)
            else:
                count = max(result.rowcount, 0)
        shown = [dict(zip(columns, map(_cell, row), strict=True)) for row in rows[: self._max_rows]]
        value: dict[str, Json] = {"rows": shown, "truncated": len(rows) > self._max_rows}
        return value if read_only else value | {"changed": count}

    def _refusal(self, error: Any, stop: "_Stop") -> ToolError:
        if stop.is_set():
            return ToolError("The query was stopped, and changed nothing.", code="interrupted", kind="transient")
        state, name = _codes(error)
        if name in ("SQLITE_AUTH", "SQLITE_READONLY") or state == "25006":
            return ToolError(
                "The statement does more than read, and this tool or its database only reads.", code="read_only"
            )
        is_passing = name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")) or state.startswith(_PASSING_STATES)
        if is_passing or getattr(error, "connection_invalidated", False):
            return ToolError(self._explain(error), code="database_busy", kind="transient")
        return ToolError(self._explain(error), code="sql_error")

    def _explain(self, error: Any) -> str:
        reason = self._secrets.mask_error(str(error.orig).strip())
        return f"The database said: {shorten(reason, 500).removesuffix('.')}."


class _Stop(threading.Event):
    interrupt: Callable[[], object] | None = None

    def request(self) -> None:
        self.set()
        if interrupt := self.interrupt:
            threading.Thread(target=_quietly, args=(interrupt,), daemon=True).start()  # It goes over the network.


def _codes(error: Any) -> tuple[str, str]:
    """A server's SQLSTATE and SQLite's name for the error. At least one is empty."""
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None) or ""
    return str(state), getattr(error.orig, "sqlite_errorname", "")


def _was_rolled_back(error: Any) -> bool:
    """Whether an error from a commit proves that nothing was committed."""
    return any(code.startswith(_ROLLED_BACK) for code in _codes(error))


def _quietly(interrupt: Callable[[], object]) -> None:
    with suppress(Exception):  # The statement may just have ended. Drivers share no narrower class.
        interrupt()


def _only_reads(action: int, name: str | None, *_: str | None) -> int:
    is_reading_pragma = action == sqlite3.SQLITE_PRAGMA and str(name).lower() in _SQLITE_READ_PRAGMAS
    allowed = action in _SQLITE_READS or action in _SQLITE_PREPARED or is_reading_pragma
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _cell(value: Any) -> object:
    """The values of PostgreSQL that have no JSON form as its drivers give them: ranges, and numbers such as NaN."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(Decimal(value))
    if hasattr(value, "lower_inc"):
        bounds = ("[" if value.lower_inc else "(") + ("]" if value.upper_inc else ")")
        return "empty" if value.isempty else {"lower": value.lower, "upper": value.upper, "bounds": bounds}
    is_array = isinstance(value, MutableSequence) and not isinstance(value, bytearray)  # Or a multirange.
    return [_cell(member) for member in value] if is_array else value


def _distinct(columns: list[str]) -> list[str]:
    """A join often has two columns of one name, and neither may be lost."""
    names: list[str] = []
    for column in columns:
        name, number = column, 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _engine(text: str) -> "Engine":
    try:
        import sqlalchemy
    except ModuleNotFoundError:
        raise DefinitionError("SQL tools need SQLAlchemy: pip install 'jitney[tools]'") from None

    try:
        url = sqlalchemy.make_url(text)
        if url.get_backend_name() == "sqlite" and url.database:
            # Without `mode`, a misspelt path would make an empty database.
            uri = f"{Path(url.database).expanduser().absolute().as_uri()}?mode=rw"
            return sqlalchemy.create_engine(
                "sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=sqlalchemy.NullPool
            )
        if url.get_backend_name() in _SERVERS:
            return sqlalchemy.create_engine(url, pool_pre_ping=True, max_overflow=-1)
    except ModuleNotFoundError as error:
        raise DefinitionError(f"This database needs its driver: pip install {error.name}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        pass  # Its message would quote the password.
    raise DefinitionError("The database must be a URL such as sqlite:///shop.db or postgresql://user@host/shop.")

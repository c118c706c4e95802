import sqlite3
import threading
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import Engine, event

from jitney_core.services.tools import InDoubt
from jitney_tools.sources.databases import Databases
from jitney_tools.sources.sql import SqlStatement
from tests.support.waiting import until
from tests.tools.rig import use

FILE = """
- name: notes
  parameters: {who: string}
  sql:
    database: ${NOTES}
    query: SELECT text, ' :who;' AS mark FROM notes WHERE who = :who AND tenant = :caller_tenant -- by :author
- name: add
  parameters: {who: string, text: string}
  sql: {database: "${NOTES}", query: "INSERT INTO notes VALUES (:who, :text, :caller_tenant) RETURNING who"}
- name: any_of
  parameters: {people: array, limit: {type: integer, default: 5}}
  sql:
    database: ${NOTES}
    query: SELECT text FROM notes WHERE who IN (SELECT value FROM json_each(:people)) LIMIT :limit
- name: mislabelled
  effect: read
  sql: {database: "${NOTES}", query: DELETE FROM notes}
- name: query_db
  timeout: 2
"""
FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture
async def service(rig, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "my notes#1.db")) as notes:
        notes.executescript(
            "CREATE TABLE notes (who UNIQUE, text, tenant); INSERT INTO notes VALUES ('a', 'hi', 'acme');"
            "CREATE VIRTUAL TABLE words USING fts5(text); INSERT INTO words VALUES ('hi there')"
        )
    monkeypatch.setenv("NOTES", f"sqlite:///{tmp_path}/my notes#1.db")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.yaml").write_text(FILE)
    return await rig.serve_tools(
        files=["t.yaml"], builtin=["query_db"], database="${NOTES}", database_tenants=["acme"], max_rows=3
    )


@pytest.mark.parametrize(
    ("setting", "served"),
    [({}, [""]), ({"database_tenants": ["acme"]}, ["acme"]), ({"database_tenants": ["*"]}, ["", "acme", "rival"])],
)
async def test_query_db_serves_only_the_tenants_that_may_see_every_row(service, rig, setting, served):
    service = await rig.serve_tools(builtin=["query_db"], database="${NOTES}", **setting)
    for tenant in ("", "acme", "rival"):
        reply = await use(service, "query_db", {"tenant": tenant}, sql="SELECT text FROM notes")
        if tenant in served:
            assert reply.value["rows"] == [{"text": "hi"}]
        else:
            assert (reply.code, "tools.database_tenants" in reply.message) == ("forbidden", True)


async def test_values_are_bound_and_the_tenant_is_the_callers(service):
    odd = "x' OR '1'='1"
    added = await use(service, "add", who=odd, text="'); DROP TABLE notes; --")
    assert (added.effect, added.value) == ("write", {"rows": [{"who": odd}], "truncated": False, "changed": 1})
    found = await use(service, "notes", who=odd)
    assert (found.effect, found.value["rows"]) == ("read", [{"text": "'); DROP TABLE notes; --", "mark": " :who;"}])
    assert (await use(service, "notes", {"tenant": "rival"}, who="a")).value["rows"] == []


async def test_a_statement_that_the_database_refuses_did_nothing(service):
    refused = await use(service, "add", who="a", text="again")
    assert (refused.code, refused.kind, "UNIQUE" in refused.message) == ("sql_error", "fatal", True)
    assert (await use(service, "mislabelled")).code == "read_only"
    huge = await use(service, "any_of", people=[], limit=2**63)
    assert (huge.code, huge.kind) == ("invalid_arguments", "fatal")


@pytest.fixture
def on_engines():
    """Listen to an event of every SQLAlchemy engine for the length of a test."""
    with ExitStack() as stack:

        def listen(name, listener):
            event.listen(Engine, name, listener)
            stack.callback(event.remove, Engine, name, listener)

        yield listen


async def test_a_commit_that_a_deferred_constraint_refuses_did_nothing(service, on_engines):
    with closing(sqlite3.connect("my notes#1.db")) as notes:
        notes.executescript(
            "CREATE TABLE people (who PRIMARY KEY);"
            "CREATE TABLE authors (who REFERENCES people DEFERRABLE INITIALLY DEFERRED);"
            "CREATE TRIGGER sign AFTER INSERT ON notes BEGIN INSERT INTO authors VALUES (new.who); END"
        )
    on_engines("connect", lambda driver, _: driver.execute("PRAGMA foreign_keys = ON"))
    refused = await use(service, "add", who="b", text="unsigned")
    assert (refused.code, refused.kind, "FOREIGN KEY" in refused.message) == ("sql_error", "fatal", True)
    assert (await use(service, "notes", who="b")).value["rows"] == []


async def test_a_commit_that_fails_in_any_other_way_is_in_doubt(service, on_engines):
    def commit_and_lose_the_connection(connection):
        driver = connection.connection.driver_connection
        driver.commit()
        driver.close()

    on_engines("commit", commit_and_lose_the_connection)
    assert isinstance(await use(service, "add", who="b", text="kept"), InDoubt)
    assert len((await use(service, "notes", who="b")).value["rows"]) == 1


async def test_a_read_can_use_a_list_a_full_text_index_and_the_schema(service):
    assert (await use(service, "any_of", people=["a", "b"])).value["rows"] == [{"text": "hi"}]
    found = await use(service, "query_db", sql="SELECT text FROM words WHERE words MATCH 'there'")
    assert found.value["rows"] == [{"text": "hi there"}]
    for sql in ("PRAGMA TABLE_INFO(notes)", "SELECT name FROM pragma_table_info('notes')"):
        columns = (await use(service, "query_db", sql=sql)).value["rows"]
        assert [column["name"] for column in columns] == ["who", "text", "tenant"]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM notes",
        "WITH x AS (SELECT 1) UPDATE notes SET text = ''",
        "SELECT 1; DROP TABLE notes",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA user_version = 5",
        "PRAGMA query_only = OFF",
        "CREATE TEMP TABLE copy AS SELECT * FROM notes",
        "INSERT INTO words(words) VALUES ('rebuild')",
        "SELECT zeroblob(1000000000)",
    ],
)
async def test_query_db_only_reads(service, tmp_path, sql):
    assert (await use(service, "query_db", sql=sql)).code in ("read_only", "sql_error")
    assert (await use(service, "query_db", sql="SELECT text FROM notes")).value["rows"] == [{"text": "hi"}]
    assert not (tmp_path / "other.db").exists()


async def test_query_db_limits_rows_and_time_and_loses_no_column(service):
    endless = await use(service, "query_db", sql=f"{FOREVER} SELECT i, -i AS i FROM n")
    assert endless.value == {"rows": [{"i": i, "i_2": -i} for i in (1, 2, 3)], "truncated": True}
    assert (await use(service, "query_db", sql=f"{FOREVER} SELECT count(*) FROM n")).code == "timeout"
    await until(lambda: all(thread.name != "sql" for thread in threading.enumerate()))


def test_a_parameter_before_a_cast_is_bound():
    given = {"database": "sqlite:///unused", "query": "SELECT :id::int, name::text FROM t"}
    statement = SqlStatement(given, {"properties": {"id": {}}}, Databases(1))
    assert (statement.text, statement.parameters) == ("SELECT (:id)::int, name::text FROM t", {"id"})

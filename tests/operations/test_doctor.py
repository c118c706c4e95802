from jitney.operations.doctor.examination import examine
from jitney_core.errors import Unreachable
from jitney_core.settings import load_settings
from jitney_core.store.sqlite import SqliteStore


async def test_a_store_that_opens_and_then_fails_does_not_end_the_examination(sqlite_backend, monkeypatch):
    async def fail(*_):
        raise Unreachable("The store is loading its data.")

    for reading in ("count", "get", "rows"):
        monkeypatch.setattr(SqliteStore, reading, fail)

    checks = [(check.subject, check.status) async for check in examine(load_settings(**sqlite_backend))]

    assert checks == [("store", "fault"), ("bus", "ok"), ("audit", "warning")]

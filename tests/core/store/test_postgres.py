"""What is particular to PostgreSQL. `test_contract.py` holds it to all that every store promises."""

import asyncio
import os
import uuid
from contextlib import AsyncExitStack, closing, suppress

import pytest
import trustme

from jitney import App
from jitney.operations.doctor.postgres import examine_postgres
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings
from jitney_core.store import Change, Table, open_store
from jitney_core.store.postgres_session import Session
from tests.support.servers.postgres import PgBouncer, PostgresServer
from tests.support.stores import opened_store
from tests.support.waiting import until

TABLE = Table("a", "t", ordered=True)


@pytest.fixture(scope="module")
def server():
    """It has TLS, and does not commit synchronously by default."""
    server, authority = PostgresServer({"ssl": "on", "synchronous_commit": "off"}), trustme.CA()
    authority.cert_pem.write_to_path(server.folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    for path in (server.folder / "data/server.crt", server.folder / "data/server.key"):
        certificate.write_to_path(path)
        path.chmod(0o600)
        os.chown(path, server.folder.stat().st_uid, -1)
    with server:
        yield server


def new_role(server, *settings):
    """The URL of a role that owns one schema, and nothing else."""
    name = f"role_{uuid.uuid4().hex[:8]}"
    server.sql(f"CREATE ROLE {name} LOGIN; CREATE SCHEMA {name} AUTHORIZATION {name}")
    for setting in settings:
        server.sql(f"ALTER ROLE {name} SET {setting}")
    return server.url.replace("postgres@", f"{name}@")


async def test_processes_that_start_together_make_one_schema_with_a_role_that_owns_nothing_else(server):
    settings = Settings(store=f"{new_role(server)}?sslmode=verify-full&sslrootcert={server.folder / 'ca.pem'}")
    async with AsyncExitStack() as stack:
        stores = await asyncio.gather(*(stack.enter_async_context(opened_store(settings)) for _ in range(8)))
        claim = Change("a").expect(TABLE, "k", None).put(TABLE, "k", b"1")
        assert (await asyncio.gather(*(store.commit(claim) for store in stores))).count([True]) == 1
        ours = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename LIKE 'role%'"
        assert server.sql(f"SELECT bool_and(ssl) FROM {ours}") == "t"


async def test_a_crew_remembers_its_writes_across_a_restart(server, tmp_path):
    app, paid = App("shop"), []

    @app.tool(once="order")
    def refund(order: int) -> int:
        paid.append(order)
        return len(paid)

    plan = {"steps": [{"id": "pay", "tool": "refund", "input": {"order": 7}}]}
    for _ in range(2):
        async with app.embedded(tmp_path, store=server.url, namespace="crew") as client:
            await (await client.submit(plan=plan)).result(timeout=60)
    assert paid == [7]
    assert not list(tmp_path.glob("*.store.db"))


async def test_clients_can_share_a_pooler_s_connections(server):
    with PgBouncer(server) as pooler:

        async def count_up():
            async with opened_store(Settings(store=pooler.url, namespace="pooled")) as store:
                for _ in range(20):
                    applied = False
                    while not applied:
                        [now] = await store.get([(TABLE, "n")])
                        change = Change("a").expect(TABLE, "n", now).put(TABLE, "n", b"%d" % (int(now or 0) + 1))
                        [applied] = await store.commit(change)
                return max(int(value) for _, value in await store.scan(TABLE, limit=1))

        assert max(await asyncio.gather(*(count_up() for _ in range(5)))) == 100
        with closing(Session(pooler.url)) as one, closing(Session(pooler.url)) as other:
            setting = "SELECT source, pg_sleep(0.2) FROM pg_settings WHERE name = 'jit'"  # Each holds a connection.
            found = await asyncio.gather(one.fetch(setting), other.fetch(setting))
        assert [row["source"] for [row] in found] == ["default"] * 2


async def test_a_commit_is_on_disk_although_the_server_s_default_is_not_to_wait(server):
    async with opened_store(Settings(store=server.url, namespace="durable")) as store:
        await store.commit(Change("a").put(TABLE, "k", b"1"))
        await asyncio.to_thread(server.restart)  # With no shutdown, so what was only in memory is gone.
        with suppress(Unreachable):
            await store.count(TABLE)
        assert await store.count(TABLE) == 1


async def test_keys_and_names_too_long_for_an_index_are_kept_whole(server):
    stem = os.urandom(3_000).hex()
    table = Table("a", stem, ordered=True)
    async with opened_store(Settings(store=server.url)) as store:
        await store.commit(Change("a").put(table, f"{stem}1", b"1").put(table, f"{stem}2", b"2").put(table, "z", b""))
        assert await store.rows([table, Table("a", f"{stem}0")]) == [{f"{stem}1": b"1", f"{stem}2": b"2", "z": b""}, {}]
        assert await store.get([(table, f"{stem}2"), (table, stem)]) == [b"2", None]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (lambda server: new_role(server, "default_transaction_isolation = serializable"), "read committed"),
        (lambda server: new_role(server, "search_path = nowhere"), "no schema has been selected"),
        (lambda server: server.url.replace("postgres@", "nobody:hunter2@"), 'role "nobody" does not exist'),
        (lambda server: "postgresql://me:hunter2@127.0.0.1:port/db", "write postgresql://"),
        (lambda server: f"{server.url}?connect_timeout=5", '"connect_timeout". Take it out of the URL'),
        (lambda server: f"{server.url}?sslmode=verify-full&sslrootcert=nowhere.pem", "certificate or key"),
    ],
)
async def test_a_server_that_cannot_be_used_is_refused_with_the_cause(server, url, cause):
    with pytest.raises(SettingsError, match=cause) as refusal:
        await open_store(Settings(store=url(server)))
    assert "hunter2" not in str(refusal.value)


async def test_a_server_that_does_not_sync_is_refused():
    with PostgresServer({"fsync": "off"}) as careless:
        assert [check.subject for check in await examine_postgres(careless.url)] == ["store fsync"]
        async with opened_store(Settings(store=careless.url)) as store:
            with pytest.raises(SettingsError, match="fsync = on"):
                await store.check_durability()


async def test_no_acknowledged_commit_is_lost_when_a_synchronous_standby_takes_over():
    with PostgresServer() as primary, PostgresServer(standby_of=primary) as standby:
        await until(lambda: primary.sql("SELECT state FROM pg_stat_replication") == "streaming")
        assert [check.subject for check in await examine_postgres(primary.url)] == ["store failover"]
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        await until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
        assert [check.status for check in await examine_postgres(primary.url)] == ["ok"]

        url, acknowledged = f"postgresql://postgres@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres", []
        async with opened_store(Settings(store=url)) as store:

            async def keep_writing():
                for number in range(1_000_000):
                    try:
                        await store.commit(Change("a").put(TABLE, str(number), b""))
                        acknowledged.append(str(number))
                    except Unreachable:
                        await asyncio.sleep(0.05)

            writing = asyncio.create_task(keep_writing())
            await until(lambda: len(acknowledged) > 50)
            await asyncio.to_thread(primary.kill)
            before = len(acknowledged)
            await asyncio.to_thread(standby.sql, "SELECT pg_promote()")
            await until(lambda: len(acknowledged) > before + 50)
            writing.cancel()
            assert set(acknowledged) <= (await store.rows([TABLE]))[0].keys()


async def test_a_server_that_waits_for_a_lost_standby_fails_the_probe_and_is_not_flooded_with_connections(server):
    async with opened_store(Settings(store=server.url, namespace="stuck")) as store:
        await store.probe()
        server.sql("ALTER SYSTEM SET synchronous_standby_names = 'lost'")
        try:
            await asyncio.to_thread(server.restart)
            for _ in range(2):  # The second waits behind the first.
                with pytest.raises(Unreachable):
                    await store.probe()
            assert await store.get([(TABLE, "k")]) == [None]
            assert (
                server.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('SyncRep', 'advisory')") == "1"
            )
        finally:
            server.sql("ALTER SYSTEM RESET synchronous_standby_names")
            server.sql("SELECT pg_reload_conf()")

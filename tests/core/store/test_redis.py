import asyncio
import itertools
import shutil
import subprocess
from contextlib import suppress

import pytest
from structlog.testing import capture_logs

from jitney_core.crew.losses import Cause, Losses
from jitney_core.errors import SettingsError, Unreachable
from jitney_core.settings import Settings
from jitney_core.store import Change, Table, open_store
from tests.support.servers import RedisServer, free_port
from tests.support.servers.redis_groups import Sentinel, command, redis_cluster
from tests.support.stores import opened_store
from tests.support.waiting import until

TABLE = Table("a", "t", ordered=True)


def put(key):
    return Change("a").expect(TABLE, key, None).put(TABLE, key, b"1")


def opened(url):
    return opened_store(Settings(store=url))


def open_url(url):
    return open_store(Settings(store=url))


async def answers(store):
    with suppress(Unreachable):
        return await store.commit(Change("a").delete(TABLE, "nothing"))


@pytest.fixture
def server():
    with RedisServer() as server:
        yield server


async def test_a_cancel_at_any_moment_of_opening_is_obeyed(server):
    for turns in itertools.count():
        opening = asyncio.create_task(open_url(server.url))
        for _ in range(turns):
            await asyncio.sleep(0)
        if not opening.cancel():
            await opening.result().close()
            break
        await asyncio.wait([opening])
        assert opening.cancelled(), turns


async def test_a_killed_server_is_unreachable_until_it_returns_with_its_data(server):
    async with opened(server.url) as store:
        await store.commit(put("before"))
        server.kill()
        with pytest.raises(Unreachable, match=server.url):
            await store.commit(put("during"))
        server.restart()
        assert await store.commit(put("before"), put("after")) == [False, True]


async def test_a_frozen_server_is_unreachable_and_its_late_answers_reach_nobody(server):
    async with opened(f"{server.url}?socket_timeout=0.5") as store:
        await store.commit(put("k"))
        server.freeze()
        outcomes = await asyncio.gather(
            store.count(TABLE), open_url(f"{server.url}?socket_timeout=0.5"), return_exceptions=True
        )
        assert [type(outcome) for outcome in outcomes] == [Unreachable, Unreachable]
        server.thaw()
        assert await store.get([(TABLE, "k")]) == [b"1"]


async def test_a_commit_whose_answer_is_lost_is_not_sent_again(server):
    async def relay(reader, writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", server.port)

        async def requests():
            while data := await reader.read(65_536):
                server_writer.write(data)

        forwarding = asyncio.create_task(requests())
        while (data := await server_reader.read(65_536)) and not losing.is_set():
            writer.write(data)
        losing.clear()
        forwarding.cancel()
        writer.close()
        server_writer.close()

    losing = asyncio.Event()
    async with (
        await asyncio.start_server(relay, "127.0.0.1", port := free_port()),
        opened(f"redis://127.0.0.1:{port}") as store,
    ):
        losing.set()
        with pytest.raises(Unreachable):
            await store.commit(put("k"))
        assert await store.get([(TABLE, "k")]) == [b"1"]
        losing.set()
        with pytest.raises(Unreachable):
            await store.count(TABLE)


async def test_a_full_server_refuses_whole_changes_and_can_still_be_read_and_cleared(server):
    async with opened(server.url) as store:
        await store.commit(put("old"))
        command(server, "CONFIG", "SET", "maxmemory", 1)
        refused, rows = await asyncio.gather(store.commit(put("new")), store.rows([TABLE]), return_exceptions=True)
        assert isinstance(refused, Unreachable) and "maxmemory" in str(refused)
        assert rows == [{"old": b"1"}]
        await store.probe()
        assert await store.commit(Change("a").drop(TABLE)) == [True]


async def test_a_server_that_answers_reads_and_refuses_commits_fails_the_probe(server):
    async with opened(server.url) as store:
        command(server, "CONFIG", "SET", "min-replicas-to-write", 1)
        assert await store.get([(TABLE, "k")]) == [None]
        with pytest.raises(Unreachable, match="replicas"):
            await store.probe()


async def test_a_demoted_server_is_unreachable_for_writes(server):
    async with opened(server.url) as store:
        with RedisServer() as master:
            command(server, "REPLICAOF", "127.0.0.1", master.port)
            with pytest.raises(Unreachable, match="read only"):
                await store.commit(put("k"))


async def test_a_server_that_is_loading_is_unreachable():
    with RedisServer(
        {"appendonly": "no", "key-load-delay": 20_000, "loading-process-events-interval-bytes": 1024}
    ) as slow:
        async with opened(slow.url) as store:
            await store.commit(*(Change("a").put(Table("a", str(i)), "k", bytes(range(256)) * 8) for i in range(1_000)))
            command(slow, "SAVE")
            slow.kill()
            slow.launch()

            async def says_loading():
                with pytest.raises(Unreachable) as raised:
                    await store.count(TABLE)
                return "loading" in str(raised.value)

            await until(says_loading)


async def test_a_cluster_with_a_hole_is_unreachable_until_it_is_whole():
    async with redis_cluster(1) as (node,), opened(node.url) as store:
        command(node, "CLUSTER", "DELSLOTS", 0)
        with pytest.raises(Unreachable):
            await store.commit(put("k"))
        command(node, "CLUSTER", "ADDSLOTS", 0)
        await until(lambda: answers(store))
        assert await store.commit(put("k")) == [True]


async def test_the_store_follows_a_sentinel_to_the_new_master():
    with (
        RedisServer({"repl-diskless-sync-delay": 0}) as master,
        RedisServer({"replicaof": f"127.0.0.1 {master.port}"}) as replica,
    ):
        await until(lambda: command(replica, "INFO")["master_link_status"] == "up")
        with Sentinel(master) as sentinel:
            url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main/2"
            async with opened(url) as store:
                await store.commit(put("before"))
                await until(lambda: command(replica, "INFO").get("db2", {}).get("keys") == 3)
                await until(lambda: command(sentinel, "SENTINEL", "REPLICAS", "main"))
                master.kill()
                await until(lambda: answers(store))
                assert await store.commit(put("before"), put("after")) == [False, True]


@pytest.mark.skipif(not shutil.which("openssl"), reason="Install openssl to make a certificate.")
async def test_tls_works_and_checks_the_certificate(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with RedisServer({"tls-port": port, "tls-cert-file": certificate, "tls-key-file": key, "tls-auth-clients": "no"}):
        async with opened(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}") as store:
            assert await store.commit(put("k")) == [True]
        with pytest.raises(Unreachable, match="certificate"):
            await open_url(f"rediss://127.0.0.1:{port}")


@pytest.mark.parametrize("scheme", ["redis", "rediss", "redis+cluster", "redis+sentinel"])
async def test_an_absent_server_is_named_without_its_password(scheme):
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(Unreachable, match=address) as raised:
        await open_url(f"{scheme}://me:hunter/2@{address}/0?password=hunter2")
    assert "hunter" not in str(raised.value)


async def test_a_wrong_password_is_a_mistake_in_the_settings():
    with RedisServer({"requirepass": "p@ss/word"}) as server:
        for password in ("p@ss/word", "p%40ss%2Fword"):
            async with opened(f"redis://:{password}@127.0.0.1:{server.port}") as store:
                assert await store.count(TABLE) == 0
        for login in ("", ":wrong@"):
            with pytest.raises(SettingsError, match="refused access"):
                await open_url(f"redis://{login}127.0.0.1:{server.port}")


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("redis://", "no host"),
        ("redis://127.0.0.1:port", "Port"),
        ("redis://{0}/zero", "must be a number"),
        ("redis://{0},{0}", "several hosts"),
        ("redis://{0}?colour=red", "colour"),
        ("redis+sentinel://{0}", "no master"),
        ("redis+cluster://{0}/1", "only database 0"),
    ],
)
async def test_a_wrong_url_is_explained(url, reason):
    with pytest.raises(SettingsError, match=reason):
        await open_url(url.format(f"127.0.0.1:{free_port()}"))


async def test_a_newer_format_is_refused_by_name(server):
    command(server, "SET", "jitney:format", 3)
    with pytest.raises(SettingsError, match="format version 3"):
        await open_url(server.url)


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"appendfsync": "everysec"}, "`appendfsync always`"),
        ({"no-appendfsync-on-rewrite": "yes"}, "`no-appendfsync-on-rewrite no`"),
        (
            {"appendonly": "no", "maxmemory-policy": "allkeys-lru", "user": "default on nopass ~* +@all -config"},
            "`appendonly yes`, `maxmemory-policy noeviction`",
        ),
    ],
)
async def test_a_server_that_may_lose_data_is_refused_with_the_settings_that_mend_it(config, remedy):
    with RedisServer(config) as server:
        async with opened(server.url) as store:
            with pytest.raises(SettingsError, match=remedy):
                await store.check_durability()


async def test_a_server_that_shows_no_settings_is_warned_about():
    with RedisServer({"user": "default on nopass ~* +@all -config -info"}) as server, capture_logs() as logs:
        async with opened(server.url) as store:
            await store.check_durability()
            assert await store.evictions() == {}
    assert ["appendfsync always" in entry["event"] for entry in logs] == [True]


async def test_an_eviction_is_a_loss_even_if_the_policy_is_put_right_again():
    with RedisServer() as server:
        async with opened(server.url) as store:
            losses = Losses(store)
            assert await losses.current() is None
            command(server, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
            command(server, "CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 0)
            assert list((await losses.current()).findings) == [Cause.EVICTED]
            assert await Losses(store).current()


async def test_every_primary_of_a_cluster_is_asked_about_its_settings_and_evictions():
    async with redis_cluster(2) as nodes, opened(nodes[0].url) as store:
        assert list((await store.evictions()).values()) == [0, 0]
        await store.check_durability()
        command(nodes[1], "CONFIG", "SET", "appendfsync", "no")
        with pytest.raises(SettingsError, match="`appendfsync always`"):
            await store.check_durability()

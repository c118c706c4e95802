"""TLS, SASL and access rules, against real servers."""

import base64
import json
import logging
import re
import threading
import traceback
from contextlib import AsyncExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from structlog.testing import capture_logs

import jitney
from jitney import Context, Plan
from jitney.operations.doctor.kafka import examine_topics
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.bus.kafka import cluster
from jitney_core.bus.kafka.access import _Bearer
from jitney_core.errors import JitneyError, SettingsError
from jitney_core.settings import Settings, load_settings
from jitney_core.store import Change, Table
from jitney_core.wire import AgentMessage
from jitney_core.wire.partitioning import partition_of
from tests.core.bus.rig import TASKS, following, numbered, numbers_in, opened, share_of_size, take
from tests.support.servers import RedisServer, free_port
from tests.support.servers.redis_groups import Sentinel
from tests.support.stores import opened_store
from tests.support.waiting import until
from tests.upstream.guarded import MECHANISMS, PASSWORD, Certificates, GuardedKafka, token_for
from tests.upstream.rig import ROOT, Counter, dead_letters, make_topic, outsider, result_of

PAGE = (ROOT / "docs/security.md").read_text()
LEAST_ACCESS = {
    role: {"Read": re.findall(r"[\w-]+", reads), "Write": re.findall(r"[\w-]+", writes)}
    for role, reads, writes in re.findall(
        r"^\| `(\w+)` \| (`.*) \| (`[^|]*`) \|$", PAGE.partition("### Least")[2], re.M
    )
}
WRONG = f"not-{PASSWORD}"
EXTENSIONS = {"logicalCluster": "lkc-1", "identityPoolId": "pool-a"}


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def kafka(certificates):
    with GuardedKafka(certificates, LEAST_ACCESS) as kafka:
        yield kafka


@contextmanager
def secrets_kept(caplog):
    caplog.set_level(logging.DEBUG)
    with capture_logs() as logs:
        yield logs
    assert PASSWORD not in caplog.text + repr(logs)


async def refusal_from(backend):
    with pytest.raises(JitneyError) as raised:
        async with opened(backend):
            pass
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@contextmanager
def token_server():
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.rfile.read(int(self.headers["Content-Length"])))
            known = base64.b64decode(self.headers["Authorization"].split()[1]) == f"crew:{PASSWORD}".encode()
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(
                f'{{"access_token": "{token_for("admin") if known else WRONG}", "expires_in": 600}}'.encode()
            )

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/token", requests
        finally:
            server.shutdown()


async def check_that_it_works(url, **table):
    async with opened({"bus": url, "namespace": "secured", "partitions": 1, "kafka": table}) as bus:
        start = (await bus.extents([TASKS]))[TASKS].stop
        await bus.publish(numbered([start]))
        assert numbers_in(await take(await following(bus, TASKS), start + 1))[-1] == start
        await share_of_size(await bus.join("a"), 1)


async def test_the_bus_works_with_each_mechanism_and_with_a_certificate(kafka, certificates, tmp_path, caplog):
    ca = {"ca_file": certificates.ca}
    (tmp_path / "token").write_text(token_for("admin") + "\r\n")
    with secrets_kept(caplog), token_server() as (url, requests):
        for mechanism in MECHANISMS[:3]:
            await check_that_it_works(kafka.sasl_url, sasl=mechanism, user="admin", password=PASSWORD, **ca)
        await check_that_it_works(kafka.sasl_url, sasl="oauthbearer", token_file=tmp_path / "token", **ca)
        client = {"token_url": url, "user": "crew", "password": PASSWORD, "scope": "kafka", "extensions": EXTENSIONS}
        await check_that_it_works(kafka.sasl_url, sasl="oauthbearer", **client, **ca)
        await check_that_it_works(kafka.mutual_url, certificate_file=certificates.client, **ca)
    assert requests == [b"grant_type=client_credentials&scope=kafka"]


async def test_what_is_wrong_with_the_credentials_is_named(kafka, certificates, tmp_path, caplog, monkeypatch):
    scram = {"sasl": "scram-sha-512", "user": "admin", "password": PASSWORD, "ca_file": certificates.ca}
    oauth = {"sasl": "oauthbearer", "ca_file": certificates.ca}
    (tmp_path / "expired").write_text(token_for("admin", seconds=-600))
    with secrets_kept(caplog), token_server() as (token_url, _):
        for url, table, cause in [
            (kafka.sasl_url, scram | {"password": WRONG}, "does not accept user 'admin'"),
            (kafka.sasl_url, scram | {"password": WRONG, "sasl": "plain"}, "does not accept user 'admin'"),
            (kafka.sasl_url, scram | {"ca_file": certificates.other_ca}, "certificate is not trusted"),
            (kafka.sasl_url, scram | {"ca_file": tmp_path / "absent"}, "kafka.ca_file .* No such file"),
            (kafka.sasl_url, scram | {"certificate_file": certificates.ca}, "must be a pair"),
            (kafka.sasl_url, oauth | {"token_file": tmp_path / "expired"}, "does not accept the token"),
            (kafka.sasl_url, oauth | {"token_file": tmp_path / "absent"}, "Cannot read .*absent"),
            (kafka.sasl_url, oauth | {"token_url": token_url, "user": "crew", "password": WRONG}, "status 401"),
            (kafka.url, scram | {"tls": False, "ca_file": None}, "does not use SASL"),
            (kafka.sasl_url.replace("127.0.0.1", "localhost"), scram, "not valid for 'localhost'"),
        ]:
            assert re.search(cause, await refusal_from({"bus": url, "kafka": table}))
        monkeypatch.setattr(cluster, "_FIRST_CONTACT_SECONDS", 0.5)
        for url, table in [(kafka.mutual_url, {"ca_file": certificates.ca}), (kafka.sasl_url, {})]:
            assert "TLS and SASL are set in [kafka]" in await refusal_from({"bus": url, "kafka": table})


async def test_a_token_that_lapses_is_waited_out_until_it_is_renewed(kafka, certificates, tmp_path):
    (token := tmp_path / "token").write_text(token_for("admin"))
    table = {"sasl": "oauthbearer", "token_file": token, "ca_file": certificates.ca}
    async with opened({"bus": kafka.sasl_url, "namespace": "secured", "kafka": table}) as bus:
        start = (await bus.extents([TASKS]))[TASKS].stop
        await bus.publish(numbered([start]))
        token.write_text(token_for("admin", seconds=-600))
        with capture_logs() as logs:
            reader = await following(bus, TASKS)
            await until(lambda: "does not accept the token" in repr(logs))
        token.write_text(token_for("admin"))
        assert numbers_in(await take(reader, start + 1))[-1] == start


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"user": "a", "password": PASSWORD}, "needs a mechanism"),
        ({"sasl": "plain", "password": PASSWORD}, "takes user and password"),
        ({"sasl": "oauthbearer", "user": "a", "password": PASSWORD}, "either token_file"),
        ({"sasl": "oauthbearer", "token_url": f"https://a:{PASSWORD}@idp.test"}, "token_url"),
        ({"sasl": "oauthbearer", "token_url": "http://idp.test", "user": "a", "password": PASSWORD}, "token_url"),
        ({"sasl": "plain", "user": "a", "password": PASSWORD, "extensions": EXTENSIONS}, "no token or extensions"),
        ({"sasl": "oauthbearer", "token_file": "t", "extensions": {"auth": "a"}}, "called auth"),
        ({"sasl": "oauthbearer", "token_file": "t", "extensions": {"pool": "a\x01b=c"}}, "extensions"),
        ({"sasl": "oauthbearer", "token_file": "t", "extensions": {"pool_id": "a"}}, "extensions"),
        ({"tls": False, "ca_file": "ca.pem"}, "no effect"),
        ({"pasword": PASSWORD}, "not a setting"),
    ],
)
def test_settings_that_cannot_work_are_refused_without_the_password(table, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        load_settings(kafka=table)
    assert PASSWORD not in str(raised.value)


async def test_extensions_follow_the_token_with_their_names_unchanged(monkeypatch):
    monkeypatch.setenv("JITNEY_KAFKA__EXTENSIONS", json.dumps(EXTENSIONS))
    settings = load_settings(kafka={"sasl": "oauthbearer", "token_file": "t"})
    sent, _ = await _Bearer("abc", settings.kafka.extensions).step(None)
    assert sent == b"n,,\x01auth=Bearer abc\x01logicalCluster=lkc-1\x01identityPoolId=pool-a\x01\x01"


def test_a_password_is_hidden_and_turns_tls_on():
    settings = Settings(kafka={"sasl": "plain", "user": "a", "password": PASSWORD})
    assert settings.kafka.encrypted
    assert PASSWORD not in repr(settings) + settings.model_dump_json()


async def test_a_crew_runs_on_the_least_access_that_is_documented(kafka, certificates, kafka_backend, caplog):
    namespace, counter = kafka_backend["namespace"], Counter()
    backend = kafka_backend | {"bus": kafka.url, "partitions": 2}
    async with opened(backend):
        await make_topic(backend, "orders", 1)
    assert list(LEAST_ACCESS) == ["supervisor", "worker", "tools", "memory", "web"]
    await kafka.allow("supervisor", "Read", "group", f"{namespace}.")
    await kafka.allow("supervisor", "Read", "topic", "orders")
    for role, access in LEAST_ACCESS.items():
        await kafka.allow(role, "Describe", "topic", f"{namespace}.")
        for operation, topics in access.items():
            for topic in topics:
                await kafka.allow(role, operation, "topic", f"{namespace}.{topic}")

    def as_user(role):
        table = {"sasl": "plain", "user": role, "password": PASSWORD, "ca_file": certificates.ca}
        return backend | {"bus": kafka.sasl_url, "kafka": table}

    @counter.app.tool(needs_approval="amount > 1")
    def refund(amount: int) -> int:
        """Pay it back."""
        return amount

    @counter.app.agent(skills={"cashier": 1})
    async def cashier(ctx: Context, amount: int) -> str:
        return "x" * 100_000 * await ctx.call(refund, amount=amount)  # So large that it goes by way of memory.

    @counter.app.playbook
    def pay(plan: Plan):
        return plan.step("pay", tool="refund", input={"amount": 1})

    sources = {"shop": {"topic": "orders", "playbook": "pay", "id": "event.id"}}
    with secrets_kept(caplog):
        async with AsyncExitStack() as stack:
            # Memory last, so that it too finds heartbeats to read as it starts.
            for role in ("supervisor", "worker", "tools", "memory"):
                await stack.enter_async_context(counter.running(as_user(role), [role], sources=sources))
            client = await stack.enter_async_context(jitney.connect(**as_user("web")))
            task = await client.submit(skills="cashier", parameters={"amount": 3})
            await (await until(client.reviews.list, 60))[0].approve()
            assert len(await task.result(timeout=60)) == 300_000
            assert await client.tools.call("refund", {"amount": 1}) == 1
            await client.task("absent").cancel()
            async with outsider(backend) as producer:
                await producer.send_and_wait("orders", b"bad")
                await producer.send_and_wait("orders", b'{"id": 1}')
                await producer.send_and_wait(f"{namespace}.control", b"bad")
            assert await result_of(client, "shop.1") == 1
            for letter in await dead_letters(client, 2):
                await client.dead_letters.resend(letter.id)
            await client.submit(skills="cashier", parameters={"amount": 2})
            (review,) = await until(client.reviews.list, 60)
        async with jitney.connect(**as_user("web")) as client, opened(backend) as bus:
            answer = AgentMessage(task_id=review.task_id, review_answer={"review_id": review.id, "verdict": "rejected"})
            lane = Lane(Topic.REVIEWS, partition_of(review.task_id, 2))
            await bus.publish([Outgoing(lane, None, answer.SerializeToString())])
            assert await client.reviews.list() == []
            assert (await (await client.submit(playbook="pay")).status()).state == "waiting"
    assert kafka.denials() == set()

    async with opened(as_user("worker")) as bus:
        with pytest.raises(SettingsError, match=r"\.tasks: TOPIC_AUTHORIZATION_FAILED"):
            await bus.publish(numbered([1]))
    assert kafka.denials() == {("worker", "WRITE", f"{namespace}.tasks")}
    findings = [check.finding for check in await examine_topics(Settings(**as_user("admin")))]
    assert findings == ["All: there is one copy, so a lost disk loses tasks."]


async def test_redis_works_over_tls_for_a_user_who_is_held_to_the_namespace(certificates, caplog):
    (rule,) = re.findall(r"^user (jitney on .*)$", PAGE.replace("PASSWORD", f"{PASSWORD}@/"), re.MULTILINE)
    port, sentinel_port, table = free_port(), free_port(), Table("a", "b", ordered=True)
    tls = {
        "tls-cert-file": certificates.server,
        "tls-key-file": certificates.server,
        "tls-ca-cert-file": certificates.ca,
        "tls-replication": "yes",
    }
    user, query = f"jitney:{PASSWORD}%40%2F", f"ssl_ca_certs={certificates.ca}&ssl_certfile={certificates.client}"
    url = f"rediss://{user}@127.0.0.1:{port}?{query}"
    with RedisServer(tls | {"tls-port": port, "user": rule}) as redis, secrets_kept(caplog):
        sentinel = Sentinel(redis)
        config = sentinel.folder / "redis.conf"
        lines = "".join(f"{key} {value}\n" for key, value in (tls | {"tls-port": sentinel_port}).items())
        config.write_text(lines + config.read_text().replace(f" {redis.port} ", f" {port} "))
        with sentinel:
            for each in (url, f"redis+sentinel://{user}@127.0.0.1:{sentinel_port}/main?ssl=true&{query}"):
                async with opened_store(Settings(store=each)) as store:
                    assert await store.commit(Change("a").put(table, "key", each[:6].encode())) == [True]
                    assert await store.scan(table, limit=5) == [("key", each[:6].encode())]
        for settings, cause in [
            (Settings(store=url.replace(PASSWORD, WRONG)), "refused access"),
            (Settings(store=url, namespace="other"), "refused access"),
            (Settings(store=url.replace(str(certificates.ca), str(certificates.other_ca))), "certificate verify"),
            (Settings(store=url.replace("127.0.0.1", "localhost")), "not valid for 'localhost'"),
        ]:
            with pytest.raises(JitneyError, match=cause) as raised:
                async with opened_store(settings):
                    pass
            assert PASSWORD not in str(raised.value)

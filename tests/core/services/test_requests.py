import asyncio
from contextlib import AsyncExitStack

import pytest

from jitney_core import limits
from jitney_core.bus import Lane, Outgoing, Topic, open_bus
from jitney_core.crew.mailbox import Mailbox
from jitney_core.errors import ServiceError
from jitney_core.plans.manifest import Manifest, ToolSpec
from jitney_core.process import clock
from jitney_core.process.background import Background
from jitney_core.services import client as client_module
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.services.client import ServiceClient
from jitney_core.services.host import ServiceHost
from jitney_core.services.operations import Caller, Operation
from jitney_core.settings import Settings
from jitney_core.store import open_store
from jitney_core.wire import Address, Presence
from tests.support.waiting import until

ECHO = Operation("tools", "echo", str, str)


async def echo(caller, text):
    return caller.tenant + text


class Network:
    def __init__(self, bus, store, settings, background, stack):
        self.bus, self.store, self.settings, self.background, self.stack = bus, store, settings, background, stack

    def host(self, handlers, role="tools", tools=(), background=None):
        manifest = Manifest("app", "1", role, tools=[ToolSpec(name, "read") for name in tools])
        shared = {"bus": self.bus, "store": self.store, "settings": self.settings}
        host = ServiceHost(
            role, handlers, background=background or self.background, manifest=lambda: manifest, **shared
        )
        return host.running()

    async def serve(self, handlers, **options):
        await self.stack.enter_async_context(self.host(handlers, **options))

    async def client(self, **options):
        mailbox = await Mailbox.open(self.bus, "client", also=(Lane(Topic.SERVICES, 0),))
        self.stack.push_async_callback(mailbox.close)
        client = ServiceClient(self.bus, mailbox.address, self.background, **options)
        client.catch_up(mailbox.present)

        async def take(message):
            message = await client.blobs.unwrap(message)
            if message.HasField("presence"):
                client.hear(message.presence)
            else:
                client.receive(message.service_reply)

        reading = self.background.spawn(mailbox.deliver(lambda message: self.background.spawn(take(message))))
        self.stack.callback(reading.cancel)
        return client


async def _network(backend):
    settings, background = Settings(**backend, drain_seconds=30), Background()
    async with AsyncExitStack() as stack:
        bus = await open_bus(settings)
        stack.push_async_callback(bus.close)
        store = await open_store(settings)
        stack.push_async_callback(store.close)
        stack.push_async_callback(background.close)
        yield Network(bus, store, settings, background, stack)
    assert not background.crash.done()


@pytest.fixture
async def network(sqlite_backend):
    async for network in _network(sqlite_backend):
        yield network


@pytest.fixture
async def each_network(backend):
    async for network in _network(backend):
        yield network


async def test_small_and_large_requests_get_their_replies(each_network):
    await each_network.serve({ECHO: echo})
    await each_network.serve(StoredChunks(each_network.store).handlers(), role="memory")
    client = await each_network.client()
    texts = ["small", "x" * (limits.RECORD_BYTES - 20), "é" * (3 * limits.RECORD_BYTES)]
    replies = await asyncio.gather(*(client.request(ECHO, text, Caller(tenant="t:")) for text in texts))
    assert replies == [f"t:{text}" for text in texts]


async def test_a_service_that_was_there_first_is_known_without_waiting_for_its_next_heartbeat(network):
    network.settings = network.settings.model_copy(update={"lease_seconds": 10_000})
    await network.serve({ECHO: echo})
    assert await (await network.client()).request(ECHO, "hi", Caller()) == "hi"


async def test_an_instance_that_has_gone_quiet_is_passed_over(network):
    await network.serve({ECHO: echo})
    client = await network.client()
    dead = Presence(address=Address(id="dead"), role="tools", lease_seconds=10_000, sent_at=clock.now() - 5_000)
    client.catch_up([dead])
    assert await asyncio.gather(*(client.request(ECHO, "hi", Caller()) for _ in range(20))) == ["hi"] * 20


async def test_a_request_moves_to_another_instance_when_its_own_dies(network):
    network.settings = network.settings.model_copy(update={"lease_seconds": 0.5})
    doomed, taken = Background(), asyncio.Event()

    async def hang(caller, text):
        taken.set()
        await asyncio.Event().wait()

    await network.serve({ECHO: hang}, background=doomed)
    request = asyncio.create_task((await network.client()).request(ECHO, "hi", Caller()))
    await taken.wait()
    await doomed.close()
    await network.serve({ECHO: echo})
    assert await request == "hi"


async def test_a_stopping_instance_answers_what_it_has_begun(network):
    taken, release = asyncio.Event(), asyncio.Event()

    async def slow(caller, text):
        taken.set()
        await release.wait()
        return "finished"

    async with network.host({ECHO: slow}):
        request = asyncio.create_task((await network.client()).request(ECHO, "hi", Caller()))
        await taken.wait()
        asyncio.get_running_loop().call_soon(release.set)
    assert await request == "finished"


async def test_cancelling_a_request_cancels_its_handler(network):
    seen = []

    async def hang(caller, text):
        seen.append("begun")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    await network.serve({ECHO: hang})
    request = asyncio.create_task((await network.client()).request(ECHO, "hi", Caller()))
    await until(lambda: seen)
    request.cancel()
    await until(lambda: seen == ["begun", "cancelled"])


async def test_a_refusal_a_crash_and_a_stray_record_cost_only_themselves(network):
    async def moody(caller, text):
        if text == "refuse":
            raise ServiceError("No.", code="mine")
        return text[5]

    await network.serve({ECHO: moody})
    client = await network.client()
    await network.bus.publish([Outgoing(Lane(Topic.SERVICES, 0), None, b"\xff\xff\xff")])
    for request, code in [("refuse", "mine"), ("bug", "internal_error"), (5, "bad_request")]:
        with pytest.raises(ServiceError) as refusal:
            await client.request(ECHO, request, Caller())
        assert refusal.value.code == code
    assert await client.request(ECHO, "still here", Caller()) == " "


async def test_a_call_goes_to_an_instance_that_has_its_tool(network):
    for name in ("a", "b"):
        await network.serve({ECHO: lambda *_, name=name: asyncio.sleep(0, name)}, tools=[name])
    client = await network.client()
    assert [await client.request(ECHO, "", Caller(), tool=name) for name in "abbaab"] == list("abbaab")


async def test_a_client_that_stops_waiting_names_the_missing_service(network, monkeypatch):
    monkeypatch.setattr(client_module, "_GIVE_UP_SECONDS", 0)
    client = await network.client()
    request = asyncio.create_task(client.request(ECHO, "hi", Caller()))
    client.wait_for_services = False
    with pytest.raises(ServiceError, match="jitney serve tools"):
        await request


async def test_a_blob_is_kept_until_it_expires(network):
    chunks = StoredChunks(network.store)
    blobs, data = Blobs(chunks), bytes(range(256)) * 2_000
    brief, lasting = await blobs.put(data, 10), await blobs.put(data, 1_000)
    await chunks.expire(clock.now() + 100)
    assert await blobs.get(lasting) == data
    with pytest.raises(ServiceError, match="expired"):
        await blobs.get(brief)

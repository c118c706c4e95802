"""How long a file is kept, and erasing it."""

import pytest

from jitney import File, ServiceError, TaskFailed
from jitney_core.bus import Topic
from jitney_core.process import clock
from jitney_core.services.file_store import StoredFiles
from jitney_core.services.operations import Caller
from jitney_core.settings import load_settings
from jitney_core.store import open_store
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.requests import Request
from jitney_core.wire import AgentMessage
from jitney_supervisor.shell import expiry
from tests.files.studio import noise
from tests.support.waiting import until

RETENTION_SECONDS = 1_000


@pytest.fixture
async def stored(backend):
    store = await open_store(load_settings(**backend))
    yield StoredFiles(TaskRepository(store, 4), RETENTION_SECONDS)
    await store.close()


async def is_kept(client, file):
    try:
        return bool(await client.files.download(file))
    except ServiceError:
        return False


async def test_a_file_stays_while_a_task_needs_it_and_goes_with_the_last(studio, sqlite_backend, tmp_path, monkeypatch):
    monkeypatch.setattr(expiry, "_EXPIRY_SECONDS", 0.05)
    much_later = clock.now() + 100 * RETENTION_SECONDS

    async def outlive(*files):
        monkeypatch.setattr(clock, "now", lambda before=clock.now: before() + 2 * RETENTION_SECONDS)

        async def are_gone():
            return not any([await is_kept(client, file) for file in files])

        await until(are_gone)

    async with studio.app.embedded(tmp_path, **sqlite_backend, retention_seconds=RETENTION_SECONDS) as client:
        shared, retried = File("shared", b"1"), File("retried", b"22")
        waiting = await client.submit(skills="inspect", parameters={"photo": shared}, start_at=much_later)
        await (await client.submit(skills="inspect", parameters={"photo": shared})).result()

        # A producer on the bus, and a signal, name files that no step will open for a long time.
        upstream, signalled = [await client.files.upload(File("a", data)) for data in (b"upstream", b"signalled")]
        request = Request(skills="attached", files=[upstream.reference()], start_at=much_later)
        await client._transport._publish(Topic.TASKS, AgentMessage(task_id="up", task_request=request.to_wire()))
        await waiting.send("more", signalled)

        failed = await client.submit(skills="flaky", parameters={"photo": retried})
        with pytest.raises(TaskFailed):
            await failed.result()
        await client.task(f"{failed.id}.retry1").pause()
        retry = await failed.retry()
        await until(lambda: client.tasks(state="paused"))

        await outlive(await client.files.upload(File("unused", b"333")))
        await client._transport.files.expire()
        assert [await is_kept(client, file) for file in (shared, upstream, signalled, retried)] == [True] * 4
        studio.broken = False
        await retry.resume()
        assert await retry.result() == 2

        await waiting.cancel()
        await outlive(shared, signalled, retried)


async def test_the_file_of_a_task_that_was_never_admitted_expires_after_its_last_hold(stored, monkeypatch):
    file, start = File("a", noise(200_000)), clock.now()
    for passed, hold, kept in [(0, "t1", True), (600, "t2", True), (1_100, "", True), (1_700, "", False)]:
        monkeypatch.setattr(clock, "now", lambda passed=passed: start + passed)
        if hold:
            await stored.exchange(Caller(task_id=hold)).save([file])
        await stored.expire()
        assert await stored.ids("") == [file.id] * kept
    with pytest.raises(ServiceError):
        await stored.exchange(Caller()).fetch(file)


async def test_a_file_that_is_held_again_during_the_sweep_stays(stored, monkeypatch):
    file, start, commit = File("a", b"a"), clock.now(), stored._store.commit
    await stored.exchange(Caller()).save([file])
    monkeypatch.setattr(clock, "now", lambda: start + 2 * RETENTION_SECONDS)

    async def hold_first(*changes):
        monkeypatch.setattr(stored._store, "commit", commit)
        assert await stored.exchange(Caller(task_id="t")).hold([file]) == []
        return await commit(*changes)

    monkeypatch.setattr(stored._store, "commit", hold_first)
    await stored.expire()
    assert await stored.exchange(Caller()).fetch(file) == b"a"


async def test_erasing_takes_the_files_of_one_user_or_tenant_and_no_other(stored):
    file = File("same.txt", b"same")
    for tenant, user in [("acme", "ana"), ("acme", "anabel"), ("acme", ""), ("acme2", "ana")]:
        await stored.exchange(Caller(tenant=tenant, user=user)).save([file])
    assert await stored.erase("acme", "ana") == 1
    assert await stored.ids("acme", "ana") == []
    with pytest.raises(ServiceError):
        await stored.exchange(Caller(tenant="acme", user="ana")).fetch(file)
    assert await stored.erase("acme") == 2
    assert await stored.exchange(Caller(tenant="acme2", user="ana")).fetch(file) == b"same"

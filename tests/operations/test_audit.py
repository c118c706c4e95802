import asyncio
import json
import math
import shutil

import pytest

from jitney.operations.audit.export_check import verify_export
from jitney.operations.audit.exporting import Export
from jitney.operations.audit.store_check import verify_store
from jitney_core.bus import Topic
from jitney_core.store import Change
from jitney_core.tasks import chain
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.expiry import expired
from jitney_core.tasks.repository.tables import task_tables
from jitney_core.tasks.requests import Beside, Request
from jitney_core.wire import Events
from jitney_core.wire.partitioning import partition_of
from tests.operations.rig import KEY, jitney, running
from tests.support.crew import messages_on
from tests.support.waiting import until

KEYS = [KEY.encode()]


async def finish(client, task_id, value="sound"):
    await (await client.submit(skills="echo", parameters={"value": value}, task_id=task_id)).result()

    async def is_published():
        return any(message.task_id == task_id for message in await messages_on(client.bus, Topic.RESULTS))

    await until(is_published)


async def replace_journal(client, task_id, journal):
    tables = task_tables(task_id, client.bus.partitions)
    change = Change(tables.shard).drop(tables.journal(task_id))
    await client.store.commit(change.put(tables.journal(task_id), "1", Events(events=journal).SerializeToString()))


def edited(journal):
    journal[0].payload = journal[0].payload.replace(b"sound", b"other")
    return journal


def blanked(journal):
    journal[1].payload = b""
    return journal


def recomputed(journal, task_id):
    forged = []
    for it in edited(journal):
        previous = forged[-1].hash if forged else b""
        forged.append(chain.seal(task_id, previous, it.number, it.at, it.kind, it.payload, it.salt))
    return forged


async def test_verify_finds_each_kind_of_harm_in_the_store(backend):
    harms = {
        "edited": (edited, "payload of event 1 has been changed"),
        "blanked": (blanked, "has been removed"),
        "gapped": (lambda it: it[:1] + it[2:], "Event 2 is missing"),
        "swapped": (lambda it: [it[0], it[2], it[1], *it[3:]], "Event 2 is missing or out of place"),
        "cut": (lambda it: it[:-1], "cut off"),
        "emptied": (lambda it: [], "cut off"),
        "forged": (lambda it: recomputed(it, "forged"), "without a key"),
    }
    async with running(backend, audit={"key": KEY}) as client:
        await asyncio.gather(*(finish(client, task_id) for task_id in [*harms, "untouched"]))
        sound = await verify_store(client.bus, client.store, client.settings)
        assert (sound.faults, sound.tasks, sound.unfinished, sound.keyed) == ([], 8, 0, True)
        for task_id, (harm, _) in harms.items():
            journal = await TaskRepository(client.store, client.bus.partitions, KEYS).journal(task_id)
            await replace_journal(client, task_id, harm(journal))
    done = await jitney(backend | {"audit": {"key": KEY}}, "audit", "verify", "--json")
    faults = {fault["place"]: fault["message"] for fault in json.loads(done.stdout)["faults"]}
    assert done.exit_code == 1 and faults.keys() == harms.keys()
    assert all(words in faults[task_id] for task_id, (_, words) in harms.items()), faults


async def test_without_a_key_only_the_bus_shows_a_recomputed_chain(sqlite_backend):
    async with running(sqlite_backend) as client:
        await finish(client, "t")
        journal = await TaskRepository(client.store, client.bus.partitions).journal("t")
        [result] = await messages_on(client.bus, Topic.RESULTS)
        assert result.task_result.journal_head == journal[-1].hash
        await replace_journal(client, "t", forged := recomputed(journal, "t"))
    assert chain.first_fault("t", forged) is None
    done = await jitney(sqlite_backend, "audit", "verify")
    assert done.exit_code == 1 and "rewritten" in done.stdout and "Without a key" in done.stderr


async def test_old_keys_verify_what_was_sealed_before_a_change_of_key(sqlite_backend):
    async with running(sqlite_backend) as client:
        await finish(client, "before")
    async with running(sqlite_backend, audit={"key": KEY}) as client:
        await finish(client, "after")
    for audit, code in [({"key": KEY}, 1), ({}, 1), ({"key": KEY[::-1], "old_keys": [KEY, ""]}, 0)]:
        assert (await jitney(sqlite_backend | {"audit": audit}, "audit", "verify")).exit_code == code


async def test_an_export_follows_the_topic_and_takes_large_events_from_the_store(backend, tmp_path):
    folder, files = tmp_path / "export", []
    async with running(backend, audit={"key": KEY}) as client:
        await finish(client, "first")
        export = Export(folder, client.bus, client.store, client.settings)
        following = asyncio.create_task(export.follow(0.05, files.append))
        await until(lambda: files)
        await finish(client, "large", "x" * 200_000)
        await until(lambda: (found := verify_export(folder, KEYS)).tasks == 2 and not found.unfinished)
        following.cancel()
        assert await export.catch_up() is None
    verdict = verify_export(folder, KEYS, files[-1].seal)
    assert verdict.faults == [] and len(files) > 1
    lines = [json.loads(line) for path in sorted(folder.iterdir()) for line in path.read_text().splitlines()]
    ends = {line["task"]: line["data"]["value"] for line in lines if line.get("kind") == "ended"}
    assert ends == {"first": "sound", "large": "x" * 200_000}


async def test_an_export_holds_the_start_of_journals_that_no_list_shows(sqlite_backend, tmp_path):
    folder, gate = tmp_path / "export", tmp_path / "gate"
    async with running(sqlite_backend, audit={"key": KEY}) as client:
        export = Export(folder, client.bus, client.store, client.settings)
        await client.task("early").set_priority(3)
        shadow = Request(skills="slow", parameters={"gate": str(gate)}, beside=Beside("shadow", "other"))
        await client._transport.submit("unlisted", shadow.to_wire(), 0)
        await anext(client.task("unlisted").events())
        await export.catch_up()
        gate.touch()
        await finish(client, "early")

        async def has_both_whole():
            await export.catch_up()
            verdict = verify_export(folder, KEYS)
            assert verdict.faults == []
            return (verdict.tasks, verdict.unfinished) == (2, 0)

        await until(has_both_whole)


async def test_an_id_that_only_a_signal_had_can_be_used_again_once_that_has_expired(sqlite_backend, tmp_path):
    async with running(sqlite_backend, audit={"key": KEY}) as client:
        export = Export(tmp_path / "export", client.bus, client.store, client.settings)
        await client.task("t").cancel()
        await export.catch_up()
        partitions = client.bus.partitions
        change, _ = await expired(TaskRepository(client.store, partitions), partition_of("t", partitions), math.inf, 0)
        await client.store.commit(change)
        await finish(client, "t")
        await export.catch_up()
        assert (await verify_store(client.bus, client.store, client.settings)).faults == []
    assert verify_export(tmp_path / "export", KEYS).faults == []


async def test_verify_finds_each_kind_of_harm_in_an_export(sqlite_backend, tmp_path):
    folder = tmp_path / "export"
    async with running(sqlite_backend, audit={"key": KEY, "secret_fields": ["pin"]}) as client:
        for task_id in "abc":
            await finish(client, task_id, {"pin": "918273", "word": "sound"})
            last = await Export(folder, client.bus, client.store, client.settings).catch_up()

    def faults(harm, number=2, seal=""):
        copy = shutil.copytree(folder, tmp_path / "copy", dirs_exist_ok=True)
        path = copy / f"journal-{number:08}.jsonl"
        if (lines := harm(path.read_bytes().splitlines())) is None:
            path.unlink()
        else:
            path.write_bytes(b"\n".join(lines))
        return " ".join(fault.message for fault in verify_export(copy, KEYS, seal).faults)

    assert faults(lambda it: [b"\xef\xbb\xbf" + it[0] + b"\r", b"", *(line + b"\r" for line in it[1:]), b""]) == ""
    assert "Event 1 has been changed" in faults(lambda it: [it[0].replace(b"sound", b"other"), *it[1:]])
    assert "payload of event 3" in faults(lambda it: [*it[:2], it[2].replace(b"echo", b"ohce"), *it[3:]])
    assert "Event 2 is missing" in faults(lambda it: it[:1] + it[2:])
    assert "out of place" in faults(lambda it: [it[1], it[0], *it[2:]])
    assert "seal does not fit" in faults(lambda it: it[:-2] + it[-1:])
    assert "seal does not fit" in faults(lambda it: it[-1:])
    assert "cut off" in faults(lambda it: it[:-2], number=3)
    assert "not a line of an export" in faults(lambda it: [b"\xff{", *it])
    assert "is missing or has been replaced" in faults(lambda it: None)
    assert "is missing or has been replaced" in faults(lambda it: None, number=1)
    assert "last files are missing" in faults(lambda it: None, number=3, seal=last.seal)


@pytest.mark.parametrize(("path", "words"), [("nowhere", "Cannot read"), (".", "holds no export")])
async def test_verify_refuses_what_is_no_export(tmp_path, path, words):
    done = await jitney({}, "audit", "verify", tmp_path / path)
    assert done.exit_code == 2 and words in done.stderr

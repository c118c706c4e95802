import asyncio
import tarfile
from pathlib import Path

import pytest

from jitney import ToolError
from jitney_core.services.tools import Returned
from jitney_core.store import Change
from jitney_core.tasks.repository.tables import task_tables
from jitney_tools.ledger.erasure import LedgerEraser, Stripped
from jitney_tools.results.stale import StaleResults
from jitney_tools.sources.python import PythonTool
from tests.compatibility import clinic
from tests.operations.erasing import tables_holding
from tests.support.stores import opened_store
from tests.support.waiting import until
from tests.tools.rig import call, use

ANA = {"order_id": "A-1", "iban": "Ana's IBAN"}


def bank(*faults):
    runs, left = [], list(faults)

    async def refund(order_id: str, iban: str) -> str:
        runs.append(order_id)
        if left:
            raise left.pop(0)
        return f"paid to {iban}"

    return refund, runs


async def strip(rig, tenant="acme", user="ana"):
    eraser = LedgerEraser(rig.store, rig.bus.partitions)
    await eraser.strip_task("t1")
    await eraser.strip_owner(tenant, user)
    return eraser.stripped


@pytest.mark.parametrize("user", ["ana", None])
async def test_an_erased_once_record_still_stops_a_second_payment(rig, user):
    refund, runs = bank()
    service = await rig.serve(refund, once="order_id")
    await call(service, ANA)
    await call(service, ANA | {"order_id": "A-2"}, task="")
    await use(service, "refund", {"user": "ben", "task_id": "t2"}, order_id="B-1", iban="Ben's IBAN")
    await use(service, "refund", {"user": "ana", "tenant": "bolt", "task_id": "t3"}, order_id="A-1", iban="Bolt's")

    assert await strip(rig, user=user) == Stripped(entries=4 if user else 5)
    assert await strip(rig, user=user) == Stripped()
    assert tables_holding(rig.settings, "Ana's", "A-1") == set()
    assert len(tables_holding(rig.settings, "Ben's")) == (2 if user else 1)
    assert len(tables_holding(rig.settings, "Bolt's")) == 2
    for task in ("t1", "another", ""):
        assert (await call(service, ANA, task=task, id="c1" if task else "c2")).code == "once_erased"
    assert runs == ["A-1", "A-2", "B-1", "A-1"]


@pytest.mark.parametrize("answered", [False, True])
async def test_an_erased_doubt_is_still_asked_about_unless_a_person_had_settled_it(rig, answered):
    refund, runs = bank(OSError())
    service = await rig.serve(refund, once="order_id")
    doubt = (await call(service, ANA)).question
    if answered:
        tables = task_tables("t1", rig.bus.partitions)
        await rig.store.commit(Change(tables.shard).put(tables.answers, doubt.run, b'"Ana\'s receipt"'))
    await strip(rig)
    assert tables_holding(rig.settings, "Ana's") == set()
    for task in ("t1", "another"):
        reply = await call(service, ANA, task=task)
        assert reply.code == "once_erased" if answered else reply.question.kind == "in_doubt"
    assert runs == ["A-1"]


async def test_a_running_write_is_left_for_the_next_try_and_an_escalation_goes(rig):
    started, may_end = asyncio.Event(), asyncio.Event()

    async def refund(order_id: str, iban: str) -> str:
        if order_id == "closed":
            raise ToolError(f"{iban} is closed.")
        started.set()
        await may_end.wait()
        return iban

    service = await rig.serve(refund, once="order_id", escalate=True)
    assert (await call(service, ANA | {"order_id": "closed"}, id="c0")).question
    running = asyncio.create_task(call(service, ANA))
    await started.wait()
    assert await strip(rig) == Stripped(running=2)
    may_end.set()
    await running
    assert await strip(rig) == Stripped(entries=2)
    assert tables_holding(rig.settings, "Ana's") == set()


async def test_a_once_record_of_the_first_release_is_found_by_its_task(tmp_path):
    with tarfile.open(Path(clinic.__file__).with_name("states") / "clinic-0.1.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    async with opened_store(settings := clinic.settings_of(tmp_path / "sqlite")) as store:
        assert "refund" in tables_holding(settings, "refunded v1")
        await LedgerEraser(store, 4).strip_unowned({"succeeded"})
    assert "refund" not in tables_holding(settings, "refunded v1") and "refund" in tables_holding(settings, "v2")


async def test_only_that_persons_cached_reads_are_erased(rig):
    async def address(name: str) -> str:
        return f"{name}'s street"

    service = await rig.serve_tools(PythonTool(address, effect="read", stale=True))
    for name in ("Ana", "Ben"):
        assert isinstance(await use(service, "address", {"user": name}, name=name), Returned)
    await until(lambda: tables_holding(rig.settings, "Ben's"))
    assert await StaleResults(rig.store).erase("acme", "Ana") == 1
    assert tables_holding(rig.settings, "Ana's") == set() and tables_holding(rig.settings, "Ben's")

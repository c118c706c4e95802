"""A store that goes back in time, evicts or fills up, and a bus that drops unread records, on the simulated crew."""

import asyncio
from copy import deepcopy

import pytest

from jitney import App, Context, JitneyError, TaskFailed, TaskRefused
from jitney_core.bus import Lane, Topic
from jitney_core.crew import write_log
from jitney_core.crew.losses import Cause, Halted, Losses
from jitney_core.errors import Unreachable
from jitney_core.wire import AgentMessage, ControlSignal
from tests.simulation.crew import simulated
from tests.support.waiting import until


class Bank:
    """A crew whose halts and logged errors are collected, since these tests cause them on purpose."""

    def __init__(self, crew):
        self.crew, self.paid, self.halts = crew, [], []
        self.app = app = App("bank")

        @app.tool(once="order")
        async def pay(order: int) -> str:
            self.paid.append(order)
            return "paid"

        @app.tool(effect="idempotent")
        async def book(order: int) -> str:
            self.paid.append(order)
            return "booked"

        @app.agent
        async def clerk(ctx: Context, order: int, tool: str = "pay", after: float = 0) -> str:
            await asyncio.sleep(after)
            return await ctx.call(tool, order=order)

    async def open(self, **settings):
        crew, fail = self.crew, self.crew.fail
        self.client = await crew.open(**settings)
        crew.broker.watch = crew.database.watch = crew.promises.tool_runs = lambda *_: None

        def expect_halts(error):
            if isinstance(error, Halted):
                self.halts.append(str(error))
            elif not any(words in str(error) for words in ("writes are halted", "going on after a loss")):
                fail(error)

        crew.fail = expect_halts
        self.losses = Losses(crew.upstream.store)
        self.supervisor, self.tools = await crew.supervisor(), await crew.tools(self.app)
        await crew.worker(self.app)
        return self

    async def submit(self, order, **more):
        return await self.client.submit(skills="clerk", parameters={"order": order, **more})

    async def pay(self, order):
        return await (await self.submit(order)).result()

    def back_up(self):
        return deepcopy(self.crew.database.tables)

    def restore(self, backup, shards=""):
        tables = self.crew.database.tables
        for table in [table for table in tables if table.shard.startswith(shards)]:
            del tables[table]
        tables.update(deepcopy({table: rows for table, rows in backup.items() if table.shard.startswith(shards)}))

    async def restart(self, accepted_loss=""):
        """Returns why the new supervisor halted, if it did."""
        self.supervisor.kill()
        self.halts.clear()
        self.supervisor = self.crew.supervisor(accepted_loss)
        await asyncio.sleep(20)
        return "".join(self.halts)

    async def accept(self):
        loss = await self.losses.current()
        assert not await self.restart(loss.name)
        return loss

    async def review_of(self, task):
        while not (reviews := await self.client.reviews.list(task_id=task.id)):
            await asyncio.sleep(0.5)
        [review] = reviews
        return review


@pytest.mark.parametrize("shards", ["", "once"])
@simulated
async def test_a_tool_service_with_no_supervisor_notices_a_forgotten_write_before_the_next(crew, shards):
    bank = await Bank(crew).open()
    bank.supervisor.kill()
    backup = bank.back_up()
    await bank.client.tools.call("pay", {"order": 1})
    bank.tools.kill()
    bank.restore(backup, shards)
    await crew.tools(bank.app)

    for order in (2, 1):
        with pytest.raises(JitneyError, match="lost data"):
            await bank.client.tools.call("pay", {"order": order})
    assert bank.paid == [1]
    assert "lost data" in await bank.restart()


@simulated
async def test_a_loss_between_two_looks_of_the_tool_service_lets_no_write_through(crew):
    bank = await Bank(crew).open(lease_seconds=60)
    backup = bank.back_up()
    await bank.client.tools.call("pay", {"order": 1})
    bank.restore(backup, "once")
    await bank.submit(1)
    await asyncio.sleep(10)
    assert (bank.paid, list((await bank.losses.current()).findings)) == ([1], [Cause.ROLLED_BACK])


@simulated
async def test_a_once_write_made_after_the_backup_is_in_doubt_for_a_new_task(crew):
    bank = await Bank(crew).open()
    backup = bank.back_up()
    await bank.client.tools.call("pay", {"order": 1})
    bank.restore(backup)
    await bank.restart()
    await bank.accept()

    review = await bank.review_of(task := await bank.submit(1))
    assert review.kind == "in_doubt"
    await review.answer("by hand")
    assert [await task.result(), await bank.pay(1), await bank.pay(2)] == ["by hand", "by hand", "paid"]
    assert bank.paid == [1, 2]


@simulated
async def test_a_halt_outlasts_restarts_and_a_name_accepts_one_loss(crew):
    bank, accepted = await Bank(crew).open(), ""
    for order in (1, 2):
        backup = bank.back_up()
        await bank.pay(order)
        bank.restore(backup)
        for name in (accepted, "", "another"):
            assert "lost data" in await bank.restart(name)
        assert (await bank.losses.current()).name in bank.halts[0]
        accepted = (await bank.accept()).name
        assert not await bank.restart(accepted)
    assert bank.paid == [1, 2]


@simulated
async def test_a_backup_of_a_halted_store_does_not_bring_back_a_name_that_was_accepted(crew):
    bank = await Bank(crew).open()
    backup = bank.back_up()
    await bank.pay(1)
    bank.restore(backup)
    await bank.restart()
    halted = bank.back_up()
    first = await bank.accept()

    bank.restore(halted)
    assert "earlier loss" in await bank.restart(first.name)
    await bank.accept()
    assert await bank.pay(2) == "paid"


@simulated
async def test_a_write_whose_result_alone_was_lost_is_in_doubt_while_its_service_stays_busy(crew):
    bank, backups = Bank(crew), []

    @bank.app.tool(once="order")
    async def ship(order: int) -> str:
        backups.append(bank.back_up())
        await asyncio.sleep(3)
        return "shipped"

    async def keep_busy():
        for order in range(100, 300):
            await bank.submit(order, tool="slow")
            await asyncio.sleep(1)

    @bank.app.tool
    async def slow(order: int) -> None:
        await asyncio.sleep(3)

    await bank.open()
    crew.beside(keep_busy())
    await bank.client.tools.call("ship", {"order": 1})
    once = {table: rows for table, rows in backups[0].items() if table.shard.startswith("once")}
    direct = {table: rows for table, rows in backups[0].items() if table.name == "direct-ledger"}
    crew.database.tables.update(once | direct)

    async with asyncio.timeout(15):
        review = await bank.review_of(await bank.submit(1, tool="ship"))
    assert (review.kind, len(backups)) == ("in_doubt", 1)


@simulated
async def test_records_that_another_owner_read_are_no_loss_to_a_supervisor_that_wakes_late(crew, monkeypatch):
    bank, lane = await Bank(crew).open(partitions=1), Lane(Topic.TASKS, 0)
    await bank.pay(1)
    bank.supervisor.freeze()
    await crew.supervisor()
    await bank.pay(2)
    await asyncio.sleep(20)
    expire(monkeypatch, crew, lane)
    bank.supervisor.thaw()
    await asyncio.sleep(30)
    assert (bank.halts, await bank.losses.current()) == ([], None)
    assert await bank.pay(3) == "paid"


@simulated
async def test_offsets_that_held_no_record_are_no_loss_when_they_expire(crew, monkeypatch):
    bank, lane = await Bank(crew).open(partitions=1), Lane(Topic.TASKS, 0)
    await bank.pay(1)
    crew.broker.logs[lane].append(None)  # As the end of a transaction does, it takes an offset and is never delivered.
    for reader in crew.broker.readers[lane]:
        reader._positions[lane] += 1
    await asyncio.sleep(20)
    expire(monkeypatch, crew, lane)
    assert not await bank.restart()


@simulated
async def test_commits_that_are_lost_with_their_supervisor_are_noticed(crew):
    bank = await Bank(crew).open()
    await asyncio.sleep(10)
    backup, marks = bank.back_up(), dict(crew.broker.marks)
    task = await bank.submit(1, after=3_000)
    while not (await task.status()).admitted_at:
        await asyncio.sleep(0.1)
    await asyncio.sleep(0.5)
    bank.supervisor.kill()
    bank.restore(backup)
    crew.broker.marks = marks  # They had not reached the bus.
    assert "was published" in await bank.restart()


@simulated
async def test_an_eviction_halts_the_crew_and_the_once_records_come_back_as_doubts(crew, monkeypatch):
    evicted = {"server": 7}  # Before Jitney came.

    async def evictions(_):
        return dict(evicted)

    monkeypatch.setattr("tests.simulation.store.MemoryStore.evictions", evictions)
    bank = await Bank(crew).open()
    await bank.pay(1)
    await asyncio.sleep(20)
    [records] = [it for it in crew.database.tables if it.shard.startswith("once") and "pay" in it.name]
    del crew.database.tables[records]
    evicted["server"] += 1

    task = await bank.submit(1)
    await asyncio.sleep(20)
    assert "evicted" in bank.halts[0]
    await bank.accept()
    assert ((await bank.review_of(task)).kind, bank.paid) == ("in_doubt", [1])


@simulated
async def test_receipts_are_dropped_and_a_repeated_notice_is_no_loss(crew, monkeypatch):
    monkeypatch.setattr(write_log, "_GENERATION_OFFSETS", 4)
    bank = await Bank(crew).open()
    for order in range(30):
        await bank.pay(order)
        await crew.upstream.bus.publish([crew.broker.logs[Lane(Topic.WRITES, 0)][order // 2]])
    await asyncio.sleep(20)
    assert (bank.paid, await bank.losses.current()) == (list(range(30)), None)
    assert sum(len(rows) for table, rows in crew.database.tables.items() if "receipts" in table.name) <= 8


DAMAGE = {
    "all of it": lambda rows: rows.clear(),
    "its start": lambda rows: rows.pop("1"),
    "a garbled row": lambda rows: rows.update({max(rows, key=int): b"\xff\xff"}),
}


@pytest.mark.parametrize("damage", DAMAGE)
@simulated
async def test_a_damaged_journal_fails_its_own_task_and_no_other(crew, damage):
    bank = await Bank(crew).open(partitions=1)
    damaged, whole = await bank.submit(1, after=60), await bank.submit(2, after=60)
    await asyncio.sleep(10)
    await damaged.set_priority(5)
    bank.supervisor.kill()
    [journal] = [rows for table, rows in crew.database.tables.items() if table.name == f"journal:{damaged.id}"]
    DAMAGE[damage](journal)
    assert not await bank.restart()

    assert await whole.result() == "paid"
    with pytest.raises(TaskFailed, match="journal is damaged"):
        await damaged.result()
    assert [it.id for it in await bank.client.tasks(state="failed")] == [damaged.id]
    with pytest.raises(TaskRefused, match="could repeat its writes"):
        await (await damaged.retry()).result()
    assert bank.paid == [2]


@pytest.mark.parametrize("restarts", [False, True])
@simulated
async def test_a_full_store_expires_old_tasks_and_goes_on(crew, restarts):
    bank = await Bank(crew).open(retention_seconds=60)
    old = await bank.submit(1)
    await old.result()
    apply = crew.database.apply

    def apply_unless_full(change, process):
        is_full = any(table.name == f"journal:{old.id}" for table in crew.database.tables)
        if is_full and not change.dropped and any(value is not None for _, _, value in change.rows):
            raise Unreachable("The store is full.")
        return apply(change, process)

    crew.database.apply = apply_unless_full
    if restarts:
        await bank.restart()
    assert await bank.pay(2) == "paid"


@pytest.mark.parametrize("tool", ["pay", "book"])
@pytest.mark.parametrize("away", ["stopped", "frozen"])
@simulated
async def test_a_cancel_that_expired_unread_lets_no_write_through(crew, monkeypatch, tool, away):
    bank, lane = await Bank(crew).open(partitions=1), Lane(Topic.CONTROL, 0)
    task = await bank.submit(1, tool=tool, after=30)
    await asyncio.sleep(5)
    bank.supervisor.kill() if away == "stopped" else bank.supervisor.freeze()
    await task.cancel()
    expire(monkeypatch, crew, lane)
    await asyncio.sleep(60)
    if away == "stopped":
        await bank.restart()
    else:
        bank.supervisor.thaw()
        await asyncio.sleep(20)
    assert "offsets 0 to 0 of 'control'" in bank.halts[0]

    await bank.accept()
    review = await bank.review_of(task)
    assert ("may have cancelled" in review.text, bank.paid) == (True, [])
    assert [letter.code for letter in await bank.client.dead_letters.list()] == ["expired_unread"]
    assert await bank.pay(2) == "paid"
    await review.approve()
    await task.result()
    assert bank.paid == [2, 1]


def expire(monkeypatch, crew, lane):
    """Have the bus behave as if retention had removed all that is in the lane."""
    start, bus = len(crew.broker.logs[lane]), type(crew.upstream.bus)
    extents = bus.extents

    async def shortened(self, lanes):
        return {it: kept[start:] if it == lane else kept for it, kept in (await extents(self, lanes)).items()}

    monkeypatch.setattr(bus, "extents", shortened)
    for reader in crew.broker.readers[lane]:
        reader._positions[lane] = start


@simulated
async def test_an_attempt_that_hangs_and_that_the_store_forgot_gives_up_its_slot(crew):
    bank = await Bank(crew).open()
    backup = bank.back_up()
    task = await bank.submit(1, after=100_000)
    await asyncio.sleep(3)
    bank.supervisor.kill()
    await crew.publish(Topic.CONTROL, AgentMessage(task_id=task.id, control=ControlSignal(type="CANCEL")))
    bank.restore(backup)
    await bank.restart()
    await bank.accept()  # The task is now cancelled before any step is assigned.

    [worker] = crew.staying("worker")
    await until(lambda: not worker.role._pool._held, timeout=60)

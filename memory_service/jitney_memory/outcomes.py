"""Learning from tasks that have ended: each is a turn of its conversation, and a verdict on what it recalled.

Any replica may follow `results`. The offsets are committed with what was learned, and a receipt covers a result that
was published twice, so each task counts once.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import structlog
from google.protobuf.message import DecodeError

from jitney_core.bus import Bus, Lane, Reader, Topic
from jitney_core.errors import ServiceError, Unreachable
from jitney_core.process import clock
from jitney_core.services.memory import RECALL
from jitney_core.services.operations import UNAVAILABLE
from jitney_core.store import Change, Store, Table
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.events import Admitted, CallRecorded, Ended, StepFailed, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.requests import Request
from jitney_core.tasks.status import TaskState
from jitney_core.values.redaction import redact
from jitney_core.wire import AgentMessage, Event
from jitney_memory.callers import BUILT_IN
from jitney_memory.conversation.conversations import Conversations
from jitney_memory.conversation.history import Exchange
from jitney_memory.conversation.turns import EndedTurn, turn_in
from jitney_memory.long_term.archive import RECEIPT_SECONDS, Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import RECEIPTS, SHARD, digest

RESULT_OFFSETS = Table(SHARD, "result-offsets")
"""The next offset of `results` to read, by partition."""
_BATCH = 200
_READ_SECONDS = 5
_NEWEST_ENDINGS = 20


@dataclass
class _Outcome:
    receipt: str
    request: Request
    exchange: Exchange
    succeeded: bool
    gave_up: bool
    """An agent failed it for good though every call worked, so the advice that it followed may be at fault."""
    ranks: dict[str, int] = field(default_factory=dict)
    """The best place at which it recalled each memory."""
    turn: EndedTurn | None = None


class Outcomes:
    def __init__(self, bus: Bus, store: Store, archive: Archive, conversations: Conversations) -> None:
        self._bus = bus
        self._store = store
        self._tasks = TaskRepository(store, bus.partitions)
        self._archive = archive
        self._conversations = conversations
        self._lanes = [Lane(Topic.RESULTS, partition) for partition in range(bus.partitions)]
        self._reader: Reader | None = None
        self._newest_endings: set[tuple[float, str]] = set()
        self._reading = asyncio.Lock()
        self._begun = self._finished = 0

    async def catch_up(self) -> None:
        """Learn from every task that ended before this call. Calls that wait together share the work."""
        arrived = self._begun
        async with self._reading:
            if self._finished <= arrived:
                self._begun += 1
                await self._read_results()
                await self._read_newest_endings()
                self._finished = self._begun

    async def follow(self) -> None:
        async with self._reading:
            await self._read_results()

    async def close(self) -> None:
        if self._reader:
            await self._reader.close()

    async def _read_results(self) -> None:
        extents = await self._bus.extents(self._lanes)
        while True:
            [saved] = await self._store.rows([RESULT_OFFSETS])
            offsets = {lane: max(int(saved.get(str(lane.partition), 0)), extents[lane].start) for lane in extents}
            if any(offset > extents[lane].stop for lane, offset in offsets.items()):
                extents = await self._step_back(saved)
                continue
            if not (behind := {lane: offset for lane, offset in offsets.items() if offset < extents[lane].stop}):
                return
            self._reader = self._reader or await self._bus.reader()
            self._reader.follow(behind)
            if not (records := await self._reader.read(_BATCH, _READ_SECONDS)):
                raise ServiceError("The bus is not giving out the latest results. Ask again.", code=UNAVAILABLE)
            reached = {str(record.lane.partition): record.offset + 1 for record in records}
            await self._learn(_task_ids(record.value for record in records), reached)

    async def _step_back(self, saved: dict[str, bytes]) -> dict[Lane, range]:
        """Another replica may have read further meanwhile. If not, the topic was cut short or made again."""
        extents, change = await self._bus.extents(self._lanes), Change(RESULT_OFFSETS.shard)
        for lane, kept in extents.items():
            if int(saved.get(key := str(lane.partition), 0)) > kept.stop:
                change.expect(RESULT_OFFSETS, key, saved[key]).put(RESULT_OFFSETS, key, b"%d" % kept.stop)
        if change.rows:
            await self._store.commit(change)
        return extents

    async def _read_newest_endings(self) -> None:
        """A client can learn from the store that a task has ended, a moment before its result is on the bus."""
        endings = await self._tasks.newest_endings(_NEWEST_ENDINGS)
        fresh = endings - self._newest_endings
        since = clock.now() - RECEIPT_SECONDS / 2  # An older one may have been learned, and lost its receipt.
        await self._learn(list({task_id for at, task_id in fresh if at > since}), {}, since)
        self._newest_endings = endings

    async def _learn(self, task_ids: Sequence[str], reached: dict[str, int], since: float = 0) -> None:
        journals = await self._tasks.journals(task_ids)
        found = []
        for task_id, journal in zip(task_ids, journals, strict=True):
            with _skip_on_error(task_id):
                found.append(_outcome_of(task_id, journal))
        outcomes = sorted((it for it in found if it and it.exchange.at > since), key=_order_of)

        async def plan(edit: Edit) -> None:
            for partition, offset in reached.items():
                [saved] = await edit.get([(RESULT_OFFSETS, partition)])
                await edit.replace(RESULT_OFFSETS, partition, b"%d" % max(offset, int(saved or 0)))
            receipts = await edit.get([(RECEIPTS, outcome.receipt) for outcome in outcomes])
            for outcome, receipt in zip(outcomes, receipts, strict=True):
                if receipt is None:
                    with _skip_on_error(outcome.exchange.task_id):
                        await self._apply(edit, outcome)

        if outcomes or reached:
            await self._archive.write(plan)

    async def _apply(self, edit: Edit, outcome: _Outcome) -> None:
        request = outcome.request
        edit.put_receipt(outcome.receipt, True)
        if outcome.turn:
            await self._conversations.record(edit, request.tenant, request.conversation, request.user, outcome.turn)
        if outcome.succeeded or outcome.gave_up:
            await edit.learn_from_task(request.tenant, outcome.ranks, outcome.succeeded)


@contextmanager
def _skip_on_error(task_id: str) -> Iterator[None]:
    """One task that cannot be learned from must not hold up every conversation."""
    try:
        yield
    except Unreachable:
        raise
    except Exception:
        structlog.get_logger().exception("memory passed over a task", task=task_id)


def _order_of(outcome: _Outcome) -> tuple[int, float]:
    return outcome.turn.exchanges[-1].place if outcome.turn else 0, outcome.exchange.at


def _task_ids(records: Iterable[bytes | None]) -> list[str]:
    ids = []
    for record in records:
        with suppress(DecodeError):  # Anyone can write to a public topic. Only the journal is believed.
            ids.append(AgentMessage.FromString(record or b"").task_id)
    return list(dict.fromkeys(ids))


def _outcome_of(task_id: str, journal: Sequence[Event]) -> _Outcome | None:
    """None for the many tasks that concern no memory, which are told apart without decoding anything."""
    events = {event.kind: event for event in journal}
    calls = [event for event in journal if event.kind == CallRecorded.kind]
    if Admitted.kind not in events or Ended.kind not in events:
        return None
    if b'"conversation"' not in events[Admitted.kind].payload and not any(b'"recall"' in e.payload for e in calls):
        return None
    # A later task reads the conversation, and would not know these for secrets.
    secrets = frozenset(secret for event in journal for secret in event.secrets)
    admitted, ended = (decode_event(kind, events[kind].payload) for kind in (Admitted.kind, Ended.kind))
    assert isinstance(admitted, Admitted) and isinstance(ended, Ended)
    request, end = admitted.request, events[Ended.kind]
    if request.beside:  # A shadow run or a reflection is no turn, and no verdict.
        return None
    result = ended.value if ended.state is TaskState.SUCCEEDED else f"({ended.state}) {ended.message}".strip()
    exchange = Exchange(task_id, end.at, request.text, request.parameters, result)
    receipt, succeeded = digest("outcome", task_id, end.at), ended.state is TaskState.SUCCEEDED
    outcome = _Outcome(receipt, request, exchange, succeeded, gave_up=_gave_up(ended, journal))
    for event in calls:
        recorded = decode_event(event.kind, event.payload)
        assert isinstance(recorded, CallRecorded)
        if not recorded.step.startswith(BUILT_IN):  # Reflection judges what the planner recalled.
            _note_call(outcome, recorded.call)
    outcome.exchange = redact(exchange, secrets)
    if request.conversation:
        outcome.turn = turn_in(journal, outcome.exchange, secrets)
    return outcome


def _gave_up(ended: Ended, journal: Sequence[Event]) -> bool:
    """A crash, a timeout or an exception would have been worth another attempt, and a `Fail` is not."""
    failures = (decode_event(event.kind, event.payload) for event in journal if event.kind == StepFailed.kind)
    return ended.state is TaskState.FAILED and any(
        isinstance(it, StepFailed) and it.failure.final and it.failure.code == ended.code for it in failures
    )


def _note_call(outcome: _Outcome, call: Checkpoint) -> None:
    if call.error:
        outcome.gave_up = False
    if call.kind == "tool":
        outcome.exchange.arguments.append(call.arguments)
        if call.wrote:
            outcome.exchange.writes.append(call.name)
    elif (call.kind, call.name) == ("memory", RECALL.name) and isinstance(call.value, dict):
        for rank, hit in enumerate(call.value.get("hits", []), start=1):
            outcome.ranks[hit["id"]] = min(rank, outcome.ranks.get(hit["id"], rank))

"""Learning from tasks that have ended: each is a turn of its conversation, and a verdict on what it recalled.

A supervisor notes such a task in the commit that ends it, so memory never sees the other tasks. Any replica may take a
note. It removes the note afterwards, and until then a receipt makes the task count once.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import structlog

from jitney_core.bus import Bus
from jitney_core.errors import Unreachable
from jitney_core.process import clock
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.memory import RECALL
from jitney_core.store import Store, split_time_key, time_key
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.events import Admitted, CallRecorded, Ended, StepFailed, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.unlearned import Unlearned
from jitney_core.tasks.requests import Request
from jitney_core.tasks.status import TaskState
from jitney_core.values.redaction import redact
from jitney_core.wire import Event
from jitney_memory.callers import BUILT_IN
from jitney_memory.conversation.conversations import Conversations
from jitney_memory.conversation.history import Exchange
from jitney_memory.conversation.turns import EndedTurn, turn_in
from jitney_memory.long_term.archive import Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import RECEIPTS, digest
from jitney_memory.unread_results import adopt_unread_results

_BATCH = 200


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
        self._unlearned = Unlearned(store, bus.partitions)
        self._is_migrated = False
        self._learned: set[str] = set()
        """The notes that have yet to be removed."""
        self._has_learned = asyncio.Event()
        self._reading = asyncio.Lock()
        self._begun = self._finished = 0

    async def catch_up(self) -> None:
        """Learn from every task that ended before this call. Calls that wait together share the work."""
        arrived = self._begun
        async with self._reading:
            if self._finished <= arrived:
                self._begun += 1
                await self._read_notes()
                self._finished = self._begun

    async def keep_removing_notes(self) -> None:
        """Beside the requests, so that a conversation's next turn does not wait for one more write."""
        while await self._has_learned.wait():
            self._has_learned.clear()
            notes = list(self._learned)
            await retry_until_reachable(partial(self._unlearned.remove, notes))
            self._learned.difference_update(notes)

    async def _read_notes(self) -> None:
        if not self._is_migrated:
            await adopt_unread_results(self._bus, self._store)
            self._is_migrated = True
        until, after = time_key(clock.now(), ""), None
        while page := await self._unlearned.page(after, _BATCH):
            if notes := [note for note in page if note not in self._learned]:
                await self._learn(list({split_time_key(note)[1] for note in notes}))
                self._learned.update(notes)
                self._has_learned.set()
            if len(page) < _BATCH or (after := page[-1]) > until:
                return

    async def _learn(self, task_ids: Sequence[str]) -> None:
        journals = await self._tasks.journals(task_ids)
        found = []
        for task_id, journal in zip(task_ids, journals, strict=True):
            with _skip_on_error(task_id):
                found.append(_outcome_of(task_id, journal))
        outcomes = sorted(filter(None, found), key=_order_of)

        async def plan(edit: Edit) -> None:
            receipts = await edit.get([(RECEIPTS, outcome.receipt) for outcome in outcomes])
            # A task may have been erased since its journal was read.
            tasks = await self._tasks.summaries([it.exchange.task_id for it in outcomes])
            for outcome, receipt, task in zip(outcomes, receipts, tasks, strict=True):
                if receipt is None and not (task and task.state is TaskState.ERASED):
                    with _skip_on_error(outcome.exchange.task_id):
                        await self._apply(edit, outcome)

        if outcomes:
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


def _outcome_of(task_id: str, journal: Sequence[Event]) -> _Outcome | None:
    """None for a task that has been erased, has expired or concerns no memory."""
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

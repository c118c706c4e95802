"""Records the calls of one attempt, and replays those of earlier attempts.

Invariants:

- A call's id depends only on the step, what was called and how often, so a later run finds an earlier run's checkpoint.
- A call that an earlier task has undone gets another id, so that the ledger and the tool take it for a new one.
- A checkpoint is durable before the agent sees the outcome. A model agent's read is the exception: it affects nothing
  until the next gate request or the final report, and its checkpoint is published ahead of those.
- A write that has been sent is shielded from its caller's cancellation, so that its outcome is still recorded.
- If the caller stops waiting for a write, as at a timeout, the next identical call takes that write over. Otherwise
  the agent's own retry would make the write twice.
- The same holds after an error that leaves the outcome unknown. The repeat keeps the call's id, and so its ledger entry
  and idempotency key. It gets a checkpoint of its own, so that a replay sees both outcomes in order.
"""

from __future__ import annotations

import asyncio
import hashlib
import inspect
import itertools
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, Fail, Rejected, ServiceError, ToolError
from jitney_core.services.operations import decoder_of
from jitney_core.tasks.awaited import Options, Winner
from jitney_core.tasks.calls import (
    Answered,
    CallError,
    CallKind,
    Checkpoint,
    Failure,
    GateRequest,
    Go,
    GoUnlessMade,
    Note,
    OverBudget,
    Park,
    Ruling,
    Undo,
    Usage,
    Won,
)
from jitney_core.tasks.requests import Budget
from jitney_core.tasks.reviews import Answer, Gap, Question
from jitney_core.values import Json
from jitney_workers.attempt import Attempt
from jitney_workers.calls.findings import FINDINGS_KEPT, Finding
from jitney_workers.calls.gate import Gate, decode_ruling
from jitney_workers.calls.replay_order import ReplayOrder
from jitney_workers.calls.unwinding import Unwinding, current_task

T = TypeVar("T")

_REFUSAL_SECONDS = 0.05
_QUESTION = "ask", "question"
"""The kind and name of a `ctx.ask`."""

_enclosing_call: ContextVar[str | None] = ContextVar("enclosing_call", default=None)
"""Set while a call runs the user's code, which a replay skips."""


@contextmanager
def inside(call: str) -> Iterator[None]:
    token = _enclosing_call.set(call)
    try:
        yield
    finally:
        _enclosing_call.reset(token)


class BudgetSpent(Fail):
    def __init__(self, ruling: OverBudget) -> None:
        super().__init__(ruling.message, code="over_budget")
        self.limit = ruling.limit


@dataclass(slots=True)
class PendingCall:
    """A call that has no checkpoint yet, as the code that performs it sees it."""

    recorder: Recorder
    id: str
    kind: CallKind
    name: str
    arguments: Json
    started_at: float
    repeat: int = 0
    """How many times this call has already given the agent an error that left its outcome unknown."""
    idempotent: bool = False
    """Whether the tool service said that the tool is idempotent."""
    undo: Undo | None = None
    gap: Gap | None = None
    needs_price: bool = False
    """The gate's go-ahead sets this and `gap`."""
    is_write: bool = False
    """Whether the call has asked the gate for permission to write."""
    sent: asyncio.Task[Any] | None = None
    """The shielded task that last sent this write to the tool service."""

    @property
    def checkpoint_id(self) -> str:
        return f"{self.id}+{self.repeat}" if self.repeat else self.id

    async def gate(self, *questions: Question, write: bool = False, budget: Budget | None = None) -> Answer | None:
        """Wait for the go-ahead, which is None, or for a person's answer in the call's place.

        It raises `BudgetSpent`, and does not return if the step is parked.
        """
        gate = self.recorder.gate
        self.is_write |= write
        arguments = self.arguments if write or self.idempotent else None
        id = next(gate.request_ids)
        request = GateRequest(
            id,
            self.id,
            self.kind,
            self.name,
            write,
            arguments,
            list(questions),
            budget,
            self.idempotent,
            undo=self.undo,
        )
        is_question = (self.kind, self.name) == _QUESTION
        match ruling := await (self._final_ruling(request) if is_question else gate.ruling(request)):
            case GoUnlessMade():
                self.gap = ruling.gap
                return None
            case Go():
                self.needs_price = ruling.needs_price
                return None
            case Answered():
                return ruling.answer
            case OverBudget():
                raise BudgetSpent(ruling)
            case Park():
                await self.recorder.unwinding.park(ruling.reason)
        raise AssertionError(f"A call of kind {self.kind!r} cannot go on from {ruling!r}.")

    async def wait(self, options: Options, resumes: str) -> Winner:
        id = next(self.recorder.gate.request_ids)
        ruling = await self._final_ruling(
            GateRequest(id, self.id, self.kind, self.name, options=options, resumes=resumes)
        )
        assert isinstance(ruling, Won)
        return ruling.winner

    async def _final_ruling(self, request: GateRequest) -> Ruling:
        """Other calls go on while this one is parked. It does not return if the step is unwound first."""
        gate = self.recorder.gate
        with gate.expecting(self.id) as later:
            if isinstance(ruling := await gate.ruling(request), Park):
                return decode_ruling(await self.recorder.unwinding.wait(ruling.reason, later))
        return ruling

    async def record(
        self,
        value: Json = None,
        *,
        error: CallError | None = None,
        usage: Usage | None = None,
        details: dict[str, Json] | None = None,
        wrote: bool = False,
        idempotent: bool = False,
        with_next: bool = False,
    ) -> Checkpoint:
        seconds = round(asyncio.get_running_loop().time() - self.started_at, 6)
        checkpoint = Checkpoint(
            self.checkpoint_id,
            self.kind,
            self.name,
            self.arguments,
            value,
            error,
            usage,
            seconds,
            details or {},
            wrote,
            idempotent,
            self.id if self.repeat else "",
        )
        attempt, reports = self.recorder.attempt, self.recorder.attempt.reports
        number = next(self.recorder.checkpoint_numbers)
        await (reports.send_with_next if with_next else reports.send)(checkpoint=msgspec.json.encode(checkpoint))
        attempt.last_checkpoint = max(attempt.last_checkpoint, (number, checkpoint.id))
        attempt.may_know_secrets |= self.kind == "wait"  # The type that a signal is read as may mark some.
        return checkpoint


class Recorder:
    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.gate = Gate(attempt.reports)
        self.unwinding = Unwinding(attempt)
        self.checkpoints: dict[str, Checkpoint] = {}
        """The checkpoints of earlier runs of the step, by id."""
        self.reached: set[str] = set()
        """The ids of this run's calls."""
        self.model_copies: set[tuple[str, ...]] = set()
        """What each `ctx.record_model` of this run has asked, and its number among those that asked the same."""
        self.findings: deque[Finding] = deque(maxlen=FINDINGS_KEPT)
        """What tools have lately told the agent's code."""
        self.checkpoint_numbers = itertools.count(1)
        self._replay_order = ReplayOrder()
        self._turns: Counter[str] = Counter()
        self._repeats: Counter[bytes] = Counter()
        self._undone = frozenset(attempt.assignment.undone)
        self._writes: set[asyncio.Task[Any]] = set()
        self._unsettled: dict[bytes, list[PendingCall]] = {}
        """The writes whose outcome the agent has not learned, by the digest of what was called."""

    def load(self, checkpoints: bytes) -> None:
        if checkpoints:
            self.checkpoints = {call.id: call for call in decoder_of(list[Checkpoint]).decode(checkpoints)}
            self._replay_order = ReplayOrder(self.checkpoints)

    async def make(
        self, kind: CallKind, name: str, arguments: Json, perform: Callable[[PendingCall], Awaitable[Checkpoint]]
    ) -> Checkpoint:
        """The checkpoint of an earlier run, or else that of `perform`, which ends with `PendingCall.record`.

        A recorded error is raised. An exception from `perform` is not recorded, so a later run makes the call again.
        """
        checkpoint = await self.settle(kind, name, arguments, perform)
        if checkpoint.error:
            raise exception_for(checkpoint.error)
        return checkpoint

    async def observe(self, name: str, look: Callable[[], Any], about: Json = None) -> Json:
        """Record something that Jitney's own code learns and then acts on. `look` may return an awaitable."""

        async def perform(call: PendingCall) -> Checkpoint:
            seen = look()
            return await call.record(values.to_json(await seen if inspect.isawaitable(seen) else seen))

        return (await self.make("once", f"jitney.{name}", about, perform)).value

    def next_turn(self, tool: str) -> int:
        """How many times this run has called the tool, with the call that is now being made."""
        self._turns[tool] += 1
        return self._turns[tool]

    def free_id(self, kind: CallKind, identity: Json) -> str:
        """The first of an identity's ids that this run has not reached, for a call that `settle` is not to count."""
        ids = (self._digest(kind, str(number), identity).hexdigest() for number in itertools.count())
        return next(id for id in ids if id not in self.reached)

    async def settle(
        self,
        kind: CallKind,
        name: str,
        arguments: Json,
        perform: Callable[[PendingCall], Awaitable[Checkpoint]],
        *,
        key: str = "",
        id: str = "",
    ) -> Checkpoint:
        """As `make`, but a recorded error is returned in its checkpoint. `key` tells equal calls apart."""
        await self._admit()
        now, digest = (
            asyncio.get_running_loop().time(),
            self._digest(kind, name, [arguments, key] if key else arguments),
        )
        call = self._take_unsettled(digest)
        call = call or PendingCall(self, id or self._next_id(digest), kind, name, arguments, now)
        self.reached.add(call.checkpoint_id)
        checkpoint = self.checkpoints.get(call.checkpoint_id)
        if checkpoint is None or self.unwinding.branches:
            caller = current_task()
            self.attempt.callers.add(caller)
            call.started_at = call.started_at if call.sent else now
            try:
                if self.unwinding.branches:
                    await self._replay_order.wait_for_turn(call.checkpoint_id)
                checkpoint = checkpoint or await self._perform(call, perform)
            except asyncio.CancelledError:
                if kind == "wait" or (kind, name) == _QUESTION:
                    self.unwinding.note_cancelled_wait()
                wrote = checkpoint is not None and (checkpoint.wrote or checkpoint.idempotent)
                if wrote or call.is_write or call.idempotent or call.repeat:
                    self._unsettled.setdefault(digest.digest(), []).append(call)
                raise
            finally:
                self.attempt.callers.discard(caller)
                self.unwinding.consider()
        else:
            self._replay_order.skip(call.checkpoint_id)
        if checkpoint.leaves_doubt:
            repeat = PendingCall(self, call.id, kind, name, arguments, now, call.repeat + 1)
            self._unsettled.setdefault(digest.digest(), []).append(repeat)
        return checkpoint

    async def note(self, kind: str, data: Json) -> None:
        """Put something in the journal, once however often the step is replayed."""
        await self._admit()
        note = Note(self._next_id(self._digest("note", kind, data)), kind, data)
        await self.attempt.reports.send(note=values.encode(note))

    async def shield(self, call: PendingCall, write: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(write)
        call.sent = task
        self._writes.add(task)
        task.add_done_callback(self._write_ended)
        return await asyncio.shield(task)

    def missed_writes(self) -> list[str]:
        """The writes of earlier attempts that this attempt has not reached so far."""
        return [write for write in self.attempt.assignment.writes if write not in self.reached]

    def interrupt_writes(self) -> None:
        for write in self._writes:
            write.cancel()

    async def writes_ended(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes)

    async def _perform(self, call: PendingCall, perform: Callable[[PendingCall], Awaitable[Checkpoint]]) -> Checkpoint:
        if self.unwinding.park_reason is not None and call.kind not in ("ask", "wait"):
            await self.unwinding.park(self.unwinding.park_reason)
        await self.attempt.files.save_collected()  # The call's arguments may refer to them.
        reply = await asyncio.shield(call.sent) if call.sent else None
        return reply if isinstance(reply, Checkpoint) else await perform(call)

    async def _admit(self) -> None:
        if enclosing := _enclosing_call.get():
            raise DefinitionError(f"The function given to {enclosing} uses the context. Make that call outside it.")
        if len(self.reached) >= limits.CALLS_PER_STEP:
            # Fail the attempt from outside, because a runaway loop might catch an exception and carry on.
            message = f"The step made {limits.CALLS_PER_STEP:,} calls, which is the limit. Split it into several steps."
            self.attempt.fail(Failure("too_many_calls", message, final=True))
        self.unwinding.check_no_wait_was_cancelled()
        if self.attempt.ended:
            await asyncio.sleep(_REFUSAL_SECONDS)  # Code that retries on any exception must not take over the loop.
            raise asyncio.CancelledError

    def _take_unsettled(self, digest: hashlib.blake2b) -> PendingCall | None:
        """The unsettled write that this call repeats, if any.

        It is not a repeat if an earlier run made it under an id of its own, as when two equal writes ran concurrently.
        """
        if not (calls := self._unsettled.get(digest.digest())):
            return None
        if calls[0].repeat and calls[0].checkpoint_id not in self.checkpoints:
            own_id = self._peek_id(digest)
            if own_id in self.checkpoints or own_id in self.attempt.assignment.writes:
                return None
        return calls.pop(0)

    def _digest(self, kind: str, name: str, arguments: Json) -> hashlib.blake2b:
        # The task's id is left out, so that a task which retries another finds its checkpoints.
        return hashlib.blake2b(values.canonical([self.attempt.step, kind, name, arguments]), digest_size=12)

    def _peek_id(self, digest: hashlib.blake2b) -> str:
        numbered = digest.copy()
        numbered.update(b"%d" % self._repeats[digest.digest()])
        while numbered.hexdigest() in self._undone:
            numbered.update(b" again")
        return numbered.hexdigest()

    def _next_id(self, digest: hashlib.blake2b) -> str:
        id = self._peek_id(digest)
        self._repeats[digest.digest()] += 1
        return id

    def _write_ended(self, write: asyncio.Task[Any]) -> None:
        self._writes.discard(write)
        if not write.cancelled():
            write.exception()  # Its caller may have gone. The ledger keeps the outcome for the next run.


def exception_for(error: CallError) -> Exception:
    match error.type:
        case "tool":
            return ToolError(error.message, code=error.code, kind=error.kind)
        case "rejected":
            return Rejected(error.message, code=error.code)
        case "service":
            return ServiceError(error.message, code=error.code)
        case "fail":
            return Fail(error.message, code=error.code)

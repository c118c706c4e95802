"""What one reader of a task's stream is shown, given the task's events and its workers' pieces. It does no I/O.

- Only a step's latest attempt is shown, as the journal has it. A reset comes first if the step has shown anything.
- A piece waits until the journal has caught up with it, so that every secret in it is known.
- Text that may be the start of a secret waits for the text that follows it.
- The text of a step under a `done_when` waits until that has passed. If it never does, the text is never shown.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from jitney.client.transport import Chunk, Event
from jitney_core.crew.watching import Piece
from jitney_core.tasks import events
from jitney_core.values import Json
from jitney_core.values.redaction import redact, settled_length
from jitney_core.values.secrets import named_in
from jitney_core.wire import Address

_Attempt = tuple[str, int, str]
"""A step, the attempt's number, and its worker."""


@dataclass(slots=True)
class _Step:
    id: str
    attempt: int = 0
    worker: str = ""
    calls: set[str] = field(default_factory=set)
    """The checkpoints of this attempt that the journal has."""
    is_model_agent: bool = False
    answer: str | None = None
    """A model agent's, once the step has succeeded."""
    shown: bool = False
    """The reader may have chunks of this step."""
    stale: bool = False
    """Those chunks will come again."""
    closed: bool = False
    from_journal: bool = False
    """Its answer was taken from the journal, so any pieces that still come are too late."""
    held: str = ""
    checked_by: str = ""
    """The step whose success this one's text still waits for."""
    unchecked: str = ""

    @property
    def key(self) -> _Attempt:
        return self.id, self.attempt, self.worker


class StreamView:
    def __init__(self, resumed_after: int, secret_fields: Collection[str]) -> None:
        """`resumed_after` is the number of the last event that an earlier connection of this reader had seen."""
        self.tenant = ""
        self.seen = 0
        self.ended = False
        self.workers: dict[str, Address] = {}
        self.secrets: frozenset[str] = frozenset()
        self.secrets_known_to = 0
        """The number of the last event whose secrets are in `secrets`."""
        self._may_have_secrets = False
        """Even if no worker says so, a signal or an earlier task may have brought some."""
        self._resumed_after = resumed_after
        self._secret_fields = {name.lower() for name in secret_fields}
        self._steps: dict[str, _Step] = {}
        self._waiting: dict[_Attempt, deque[Piece]] = defaultdict(deque)
        self._rerun: dict[str, _Step] = {}
        self._awaiting_check: dict[str, list[_Step]] = defaultdict(list)
        self._passed: list[_Step] = []
        self._reviews: dict[str, Chunk] = {}
        self._told: dict[str, Chunk] = {}

    def hear(self, event: Event) -> None:
        self.seen, data = event.number, event.data
        step = self._steps.get(data.get("step", ""))
        match event.kind:
            case events.Admitted.kind:
                self.tenant = data["request"].get("tenant", "")
                self._may_have_secrets |= bool(data["request"].get("retry_of"))
            case events.SignalReceived.kind:
                self._may_have_secrets = True
            case events.StepAssigned.kind:
                self._assign(step or _Step(data["step"]), data)
            case events.CallRecorded.kind if step:
                call = data["call"]
                step.is_model_agent |= call["kind"] == "model" and "round" in (call.get("arguments") or {})
                if data["attempt"] == step.attempt:
                    step.calls.add(call["id"])
            case events.HandedOff.kind if step:
                step.is_model_agent = False  # Its value will be the new agent's answer, which that step streams.
            case events.StepSucceeded.kind:
                if step and step.is_model_agent and isinstance(data.get("value"), str):
                    step.answer = data["value"]
                for passed in self._awaiting_check.pop(data["step"], ()):
                    passed.checked_by = ""
                    self._passed.append(passed)
            case events.StepFailed.kind:
                self._awaiting_check.pop(data["step"], None)
            case events.ReviewOpened.kind:
                self._reviews[data["review"]] = Chunk(data["step"], "review", _review(data))
            case events.ReviewAnswered.kind:
                review = self._reviews.pop(data["review"], None)
                if review and 0 < self._resumed_after < event.number:  # The reader may have heard of it before.
                    self._told[data["review"]] = review
            case events.Ended.kind:
                self.ended, self._reviews = True, {}
            case events.Erased.kind:
                self.ended, self._reviews, self._steps = True, {}, {}

    def receive(self, worker: str, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            step = self._steps.get(piece.step)
            if not step or (piece.attempt >= step.attempt and not step.from_journal):
                self._waiting[piece.step, piece.attempt, worker].append(piece)

    def start_again(self, worker: str) -> None:
        """The worker is about to send all that it has once more."""
        for key in [key for key in self._waiting if key[2] == worker]:
            del self._waiting[key]
        for step in self._steps.values():
            step.stale |= step.worker == worker

    @property
    def needs_secrets(self) -> bool:
        is_behind = self.secrets_known_to < self.seen
        return is_behind and any(self._is_sensitive(piece) for pieces in self._waiting.values() for piece in pieces)

    @property
    def has_new_reviews(self) -> bool:
        return bool(self._reviews.keys() - self._told.keys())

    @property
    def current_workers(self) -> set[str]:
        return {step.worker for step in self._steps.values()}

    def take(self) -> list[Chunk]:
        """The chunks that may be shown now."""
        answered = [self._told.pop(id) for id in list(self._told) if id not in self._reviews]
        chunks = [Chunk(it.step, "resumed", {"id": it.data["id"]}) for it in answered]
        for step in self._rerun.values():
            chunks += self._reset(step)
        self._rerun.clear()
        for step in self._passed:
            if step.unchecked and not (step.checked_by or step.stale):
                chunks.append(Chunk(step.id, "text", step.unchecked))
                step.unchecked, step.shown = "", True
        self._passed.clear()
        for step in self._steps.values() if len(self._waiting) > 1 else self._only_waiting():
            pieces = self._waiting.get(step.key)
            while pieces and self._is_covered(step, pieces[0]):
                chunks += self._show(step, pieces.popleft())
            if not pieces:
                self._waiting.pop(step.key, None)
        return chunks

    def take_missing_answers(self) -> list[Chunk]:
        """Once the workers have sent all they have: the journal's copy of each answer that did not come whole."""
        chunks = []
        for step in self._steps.values():
            if step.answer is not None and not (step.closed or step.checked_by):
                self._waiting.pop(step.key, None)
                chunks += [*self._reset(step), Chunk(step.id, "text", step.answer)]
                step.shown = step.closed = step.from_journal = True
        return chunks

    def take_reviews(self, ids: Collection[str]) -> list[Chunk]:
        """Those of the given reviews that are still open, and new to the reader."""
        fresh = {id: self._reviews[id] for id in ids if id in self._reviews and id not in self._told}
        self._told |= fresh
        return list(fresh.values())

    def open_reviews(self) -> list[str]:
        return list(self._reviews)

    def _only_waiting(self) -> list[_Step]:
        """The usual case, which need not go through every step to keep their order."""
        return [self._steps[id] for id, _, _ in self._waiting if id in self._steps]

    def _assign(self, step: _Step, data: dict[str, Json]) -> None:
        self._waiting.pop(step.key, None)
        if step.attempt:
            self._rerun[step.id] = step
        step.attempt, step.worker, step.calls = data["attempt"], data["winner"]["worker"], set()
        step.checked_by, step.unchecked = data.get("checked_by", ""), ""
        if step.checked_by:
            self._awaiting_check[step.checked_by].append(step)
        if self.seen <= self._resumed_after:
            step.shown = step.stale = True
        self._steps[step.id] = step
        self.workers[step.worker] = Address(id=step.worker, partition=data["inbox"])

    def _is_sensitive(self, piece: Piece) -> bool:
        return self._may_have_secrets or piece.after_call is not None

    def _is_covered(self, step: _Step, piece: Piece) -> bool:
        if not self._is_sensitive(piece):
            return True
        return self.secrets_known_to >= self.seen and (not piece.after_call or piece.after_call in step.calls)

    def _reset(self, step: _Step) -> list[Chunk]:
        was_shown = step.shown
        step.shown, step.stale, step.closed, step.held, step.unchecked = False, False, False, "", ""
        return [Chunk(step.id, "reset", {"all": True})] if was_shown else []

    def _show(self, step: _Step, piece: Piece) -> list[Chunk]:
        chunks = self._reset(step) if step.stale else []
        match piece.kind:
            case "reset":
                step.held = step.unchecked = ""
                return [*chunks, Chunk(step.id, "reset", {"all": False})] if step.shown else chunks
            case "text":
                text = step.held + piece.data
                length = settled_length(text, self.secrets)
                step.held, data = text[length:], redact(text[:length], self.secrets)
            case "closed":
                # The text of an attempt that was interrupted may stop in the middle of a secret.
                mark = "" if piece.data else "…"
                step.closed, step.held, data = True, "", redact(step.held + mark, self.secrets).removesuffix(mark)
            case _:
                secrets = self.secrets.union(named_in(piece.data, self._secret_fields))
                step.shown = True
                return [*chunks, Chunk(step.id, piece.kind, redact(piece.data, secrets))]
        if step.checked_by:
            step.unchecked += data
            return chunks
        step.shown |= bool(data)
        return [*chunks, Chunk(step.id, "text", data)] if data else chunks


def _review(opened: dict[str, Json]) -> Json:
    question = opened["question"]
    return {
        "id": opened["review"],
        "kind": question["kind"],
        "to": question.get("queue", "default"),
        "text": question["text"],
        "returns": question.get("returns"),
    }

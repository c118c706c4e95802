"""`jitney report`: how the tasks admitted in a period fared. It reads journals in their public form."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct, field

from jitney_core.errors import shorten
from jitney_core.store import Store
from jitney_core.tasks import events
from jitney_core.tasks.calls import SHED, Checkpoint, Usage, shortfall_of
from jitney_core.tasks.chain import public_payload
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.repository.reading import is_erased
from jitney_core.tasks.status import TaskState
from jitney_core.tasks.waits import ForModel
from jitney_core.wire import Event

TOP_FAILURES = 20

_EXAMPLES = 3
_REFUSALS = {"invalid_arguments", "forbidden", "unknown_tool", "needs_approval", "rejected", "switched_off", SHED}
# What differs between two occurrences of one fault: quoted values, and words with a digit in them.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*\d\S*""")


class FailureGroup(Struct, kw_only=True):
    code: str
    playbook: str
    step: str
    message: str
    """That of the first such failure."""
    count: int = 0
    examples: list[str] = field(default_factory=list)


class Spending(Struct):
    """What one tenant's tasks of one playbook spent on one model."""

    tenant: str
    playbook: str
    model: str
    """Empty for the calls of an attempt that had been superseded, since the journal does not name their model."""
    input_tokens: int
    output_tokens: int
    cost: float
    unpriced: bool
    """Some of the calls had no price, so `cost` is less than what was spent."""


class Health(Struct, kw_only=True):
    since: float
    until: float
    tasks: int = 0
    open: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    success_rate: float | None = None
    """Of the tasks that ended, less the cancelled."""
    degraded: int = 0
    routed: int = 0
    """Tasks that came as text alone."""
    rule_hits: int = 0
    """Of those, the ones that were planned with no model."""
    model_calls: int = 0
    mean_rounds: float | None = None
    """Model calls in a step that made any."""
    most_rounds: int = 0
    tool_calls: int = 0
    refused_tool_calls: int = 0
    replans: int = 0
    reviews: dict[str, int] = field(default_factory=dict)
    """By verdict, with `open` for those that have none."""
    tokens: int = 0
    cost: float = 0.0
    p50_seconds: float | None = None
    p95_seconds: float | None = None
    spending: list[Spending] = field(default_factory=list)
    """The dearest first."""
    failures: list[FailureGroup] = field(default_factory=list)


async def health_of(store: Store, partitions: int, since: float, until: float) -> Health:
    tally = _Tally(Health(since=since, until=until))
    async for task_id, journal in TaskRepository(store, partitions).listed_chains(since, until):
        if not is_erased(journal):
            tally.add(task_id, journal)
    return tally.total()


class _Tally:
    def __init__(self, health: Health) -> None:
        self._health = health
        self._outcomes: Counter[str] = Counter()
        self._reviews: Counter[str] = Counter()
        self._usage: defaultdict[tuple[str, str, str], Usage] = defaultdict(Usage)
        self._seconds: list[float] = []
        self._rounds: list[int] = []
        self._failures: dict[tuple[str, ...], FailureGroup] = {}

    def add(self, task_id: str, journal: Iterable[Event]) -> None:
        health, rounds = self._health, Counter[str]()
        admitted_at, tenant, playbook = None, "", ""
        spent: defaultdict[str, Usage] = defaultdict(Usage)
        is_text = planned = consulted = degraded = False
        for stored in journal:
            match event := events.decode_event(stored.kind, public_payload(stored)):
                case events.Admitted(request):
                    admitted_at, tenant, playbook = stored.at, request.tenant, request.playbook
                    is_text = not (request.playbook or request.skills or request.plan or request.retry_of)
                case events.Planned():
                    planned, playbook = True, event.playbook
                case events.Consulted():
                    consulted = True
                case events.SetBack():
                    health.replans += 1
                case events.StepHandedBack():
                    degraded |= event.waits_for == ForModel()
                case events.CallRecorded(call=call):
                    degraded |= bool(shortfall_of(call))
                    rounds[event.step] += call.kind == "model"
                    if call.usage:
                        spent[call.details.get("model", call.name)] += call.usage
                    self._add_call(call)
                case events.TokensSpent():
                    spent[""] += event.usage
                case events.ReviewOpened():
                    self._reviews["open"] += 1
                case events.ReviewAnswered():
                    self._reviews.update({"open": -1, event.answer.verdict: 1})
                case events.Ended():
                    self._add_end(task_id, playbook, event, stored.at - (admitted_at or stored.at))
        for model, usage in spent.items():  # Only now, since a model may be called before the playbook is known.
            self._usage[tenant, playbook, model] += usage
        health.tasks += admitted_at is not None
        health.degraded += degraded
        health.routed += is_text
        health.rule_hits += is_text and planned and not consulted
        self._rounds += filter(None, rounds.values())

    def total(self) -> Health:
        health, outcomes, seconds = self._health, self._outcomes, sorted(self._seconds)
        health.outcomes, health.reviews = dict(outcomes.most_common()), dict(+self._reviews)
        health.open = health.tasks - outcomes.total()
        if judged := outcomes.total() - outcomes[TaskState.CANCELLED]:
            health.success_rate = outcomes[TaskState.SUCCEEDED] / judged
        if rounds := self._rounds:
            health.model_calls, health.most_rounds = sum(rounds), max(rounds)
            health.mean_rounds = sum(rounds) / len(rounds)
        if seconds:
            health.p50_seconds, health.p95_seconds = (seconds[math.ceil(it * len(seconds)) - 1] for it in (0.5, 0.95))
        spent = sum(self._usage.values(), Usage())
        health.tokens, health.cost = spent.tokens, spent.money
        for key, usage in sorted(self._usage.items(), key=lambda it: (-it[1].money, -it[1].tokens, it[0])):
            health.spending.append(Spending(*key, usage.input_tokens, usage.output_tokens, usage.money, usage.unpriced))
        health.failures = sorted(self._failures.values(), key=lambda it: (-it.count, it.code))[:TOP_FAILURES]
        return health

    def _add_call(self, call: Checkpoint) -> None:
        if call.kind == "tool":
            self._health.tool_calls += 1
            self._health.refused_tool_calls += bool(call.error and call.error.code in _REFUSALS)

    def _add_end(self, task_id: str, playbook: str, ended: events.Ended, seconds: float) -> None:
        self._outcomes[ended.state.value] += 1
        if ended.state in (TaskState.SUCCEEDED, TaskState.FAILED):
            self._seconds.append(seconds)
        if ended.state in (TaskState.FAILED, TaskState.REFUSED):
            step = re.sub(r"\[\d+\]", "[]", ended.step)
            # An agent's own exceptions all have one code, so only their wording tells them apart.
            wording = _PARTICULARS.sub("", ended.message[:200]) if ended.code == "agent_error" else ""
            first = FailureGroup(code=ended.code, playbook=playbook, step=step, message=shorten(ended.message, 300))
            group = self._failures.setdefault((ended.code, playbook, step, wording), first)
            group.count += 1
            group.examples = [*group.examples, task_id][:_EXAMPLES]

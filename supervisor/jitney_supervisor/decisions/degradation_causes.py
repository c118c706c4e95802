"""When a supervisor finds cause for each level of degradation. It is pure: the time and the load are given to it.

A level is entered once its cause has lasted, and left once a milder test has found nothing for `calm_seconds`. So a
crew that hovers about a threshold does not flap.
"""

from collections import deque
from dataclasses import dataclass

from jitney_core.crew.degradation import Cause, Level
from jitney_core.settings.operations import DegradationSettings
from jitney_core.tasks import events
from jitney_core.tasks.calls import MODELS_DOWN, SHED, Checkpoint

_STILL_LOADED = 0.75
"""Level 1 is left only once the load is below this share of each threshold."""
_MODELS = "Every model"
_NOT_OUTAGES = {SHED, "switched_off", "switched_to_fallback", "overloaded"}


@dataclass(slots=True)
class _Outage:
    """Failures with no success among them."""

    first_at: float
    last_at: float


class CauseDetector:
    def __init__(self, settings: DegradationSettings, supervisor: str) -> None:
        self.causes: dict[Level, Cause] = {}
        self._settings = settings
        self._supervisor = supervisor
        self._outages: dict[str, _Outage] = {}
        self._queue: deque[tuple[float, int]] = deque()
        self._loaded_since: float | None = None
        self._seen_at: dict[Level, float] = {}

    def hear(self, event: events.TaskEvent, now: float) -> None:
        if isinstance(event, events.CallRecorded):
            self._hear_call(event.call, now)
        elif isinstance(event, events.AttemptFailed | events.StepFailed) and event.failure.code == MODELS_DOWN:
            self.hear_models(now, up=False)

    def hear_models(self, now: float, *, up: bool) -> None:
        self._note(_MODELS, now, up=up)

    def review(self, now: float, *, cpu: float, waiting: int) -> None:
        settings = self._settings
        self._outages = {it: outage for it, outage in self._outages.items() if not self._is_old(outage, now)}
        down = [
            it for it, outage in self._outages.items() if outage.last_at - outage.first_at >= settings.outage_seconds
        ]
        parts = sorted(it for it in down if it != _MODELS)
        self._hold(Level.NO_MODEL, now, "No model answers." if _MODELS in down else "")
        self._hold(Level.COMPONENT_DOWN, now, " ".join(f"{part} keeps failing." for part in parts[:5]))

        load = self._load(now, cpu, waiting)
        if not load:
            self._loaded_since = None
        elif self._loaded_since is None:
            self._loaded_since = now
        if Level.LOAD in self.causes:
            lingers = cpu > _STILL_LOADED * settings.cpu or waiting > _STILL_LOADED * settings.queue
            self._hold(Level.LOAD, now, self.causes[Level.LOAD].reason if lingers else "")
        elif self._loaded_since is not None and now - self._loaded_since >= settings.load_seconds:
            self._hold(Level.LOAD, now, load)

    def _load(self, now: float, cpu: float, waiting: int) -> str:
        """Growth is judged against a fifth of `load_seconds` ago, since a growing queue dips from moment to moment."""
        self._queue.append((now, waiting))
        while len(self._queue) > 2 and now - self._queue[1][0] >= self._settings.load_seconds / 5:
            self._queue.popleft()
        if cpu > self._settings.cpu:
            return f"A supervisor's process has been using over {self._settings.cpu:.0%} of a core."
        if waiting >= self._settings.queue and waiting > self._queue[0][1]:
            return f"The queue has kept growing, to {waiting:,} steps."
        return ""

    def _hold(self, level: Level, now: float, reason: str) -> None:
        if reason:
            since = self.causes[level].since if level in self.causes else now
            self.causes[level], self._seen_at[level] = Cause(level.value, reason, since, self._supervisor), now
        elif level in self.causes and now - self._seen_at[level] >= self._settings.calm_seconds:
            del self.causes[level]

    def _is_old(self, outage: _Outage, now: float) -> bool:
        """No call has tried the component lately, so its outage may be over."""
        return now - outage.last_at > max(self._settings.outage_seconds, self._settings.calm_seconds)

    def _hear_call(self, call: Checkpoint, now: float) -> None:
        if call.kind == "model" and call.usage:
            self.hear_models(now, up=True)
        elif call.kind == "memory" and call.name == "recall" and isinstance(call.value, dict):
            self._note("Memory search", now, up=not call.value.get("degraded"))
        elif call.kind == "tool":
            stale = call.details.get("stale")
            code = stale["because"] if stale else call.error.code if call.error else ""
            if code not in _NOT_OUTAGES:
                failed = stale or (call.error and call.error.kind == "transient")
                self._note(f"Tool {call.name!r}", now, up=not failed)

    def _note(self, component: str, now: float, *, up: bool) -> None:
        if up:
            self._outages.pop(component, None)
        else:
            self._outages.setdefault(component, _Outage(now, now)).last_at = now

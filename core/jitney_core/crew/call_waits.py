"""What the calls of running steps are waiting for, such as an absent service or a rate limit.

The process in which a call waits lists it in its heartbeat, and the step's supervisor adds that to the task's status.
Nothing is journaled, since no decision rests on it. A wait ends by being left out of the next heartbeat.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice

import msgspec

from jitney_core.tasks.calls import attempt_digest
from jitney_core.tasks.waits import Wait
from jitney_core.wire import Presence

_MOST_LISTED = 5_000
"""A heartbeat must fit in one record."""

_Attempt = tuple[str, str, int]

_current: ContextVar[tuple["CallWaits", _Attempt] | None] = ContextVar("attempt", default=None)
_decode_wait = msgspec.json.Decoder(Wait).decode


class CallWaits:
    """Those of one role."""

    def __init__(self) -> None:
        self.open: dict[object, tuple[_Attempt, Wait]] = {}

    def work_for(self, task_id: str, step: str, attempt: int) -> None:
        """From now on, `waiting` in this asyncio task, and in those that it starts, speaks of this attempt."""
        _current.set((self, (task_id, step, attempt)))

    def describe(self, presence: Presence) -> None:
        digests: defaultdict[Wait, list[int]] = defaultdict(list)
        for attempt, wait in islice(self.open.values(), _MOST_LISTED):
            digests[wait].append(attempt_digest(*attempt))
        for wait, attempts in digests.items():
            presence.waits.add(wait=msgspec.json.encode(wait), attempts=attempts)


@contextmanager
def waiting(wait: Wait) -> Iterator[None]:
    """Say what the current attempt waits for during this block. Outside any attempt, it does nothing."""
    if (current := _current.get()) is None:
        yield
        return
    (waits, attempt), key = current, object()
    waits.open[key] = attempt, wait
    try:
        yield
    finally:
        del waits.open[key]


def waits_in(presence: Presence) -> dict[int, Wait]:
    """By the digest of the attempt."""
    found: dict[int, Wait] = {}
    for listed in presence.waits:
        with suppress(msgspec.DecodeError):  # A later release may have more kinds.
            found.update(dict.fromkeys(listed.attempts, _decode_wait(listed.wait)))
    return found

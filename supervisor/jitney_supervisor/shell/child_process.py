"""Trying pure functions in a forked copy of this process, which may die of one."""

import gc
import mmap
import os
import signal
from collections.abc import Callable, Sequence

import structlog

_log = structlog.get_logger()

_MOST_SECONDS = 20
"""For each trial. One that takes longer would have held up every other task."""


class ChildProcess:
    """One copy runs all the trials in turn, since a fork costs as much as ten of them."""

    def __init__(self, trials: Sequence[Callable[[], None]]) -> None:
        self._trials = trials
        self._finished = mmap.mmap(-1, 4)  # Shared with the copy.

    @property
    def finished(self) -> int:
        """How many trials have returned so far."""
        return int.from_bytes(self._finished[:])

    def run(self) -> None:
        """Block until the copy has ended. If none can be made, as on Windows, no trial finishes."""
        try:
            if child := os.fork():
                os.waitpid(child, 0)
                return
        except (OSError, AttributeError):
            return
        try:
            # The copy must not finalise the parent's objects, nor keep its connections and locks open if it dies.
            gc.freeze()
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            for number, trial in enumerate(self._trials, 1):
                signal.alarm(_MOST_SECONDS)
                trial()
                self._finished[:] = number.to_bytes(4)
        except Exception:
            _log.exception("a trial crashed")
        finally:
            os._exit(0)

"""Whether an agent is getting anywhere.

A round makes progress if it writes, if a call gives a new result, or if it finds something that is close to the goal
by embedding. Only three idle rounds in a row matter, so embeddings are taken late, and most rounds need none.
"""

from functools import partial

from jitney_core.text.embedding import EmbedderUnavailable, load_embedder
from jitney_core.values.functions import in_thread
from jitney_workers.calls.recorder import Recorder

IDLE_ROUNDS = 3
RELATED = 0.15
"""The cosine below which a text has nothing to do with the goal."""
_CHARACTERS = 300


class Progress:
    def __init__(self, calls: Recorder, goals: list[str]) -> None:
        """A finding may be close to any of `goals`, since a task's own text can be as bare as "yes"."""
        self._calls = calls
        self._goals = [goal[:_CHARACTERS] for goal in goals]
        self._goal_vectors: list[list[float]] = []
        self._unproven: list[list[str]] = []

    def made(self) -> None:
        self._unproven.clear()

    async def stalled(self, findings: list[str]) -> bool:
        """Take in what a round found, and say whether it is the third in a row without progress."""
        self._unproven.append([finding[:_CHARACTERS] for finding in findings])
        if len(self._unproven) < IDLE_ROUNDS:
            return False
        for index in reversed(range(IDLE_ROUNDS)):
            if self._unproven[index] and await self._is_related(self._unproven[index]):
                self._unproven = self._unproven[index + 1 :]
                return False
            self._unproven[index] = []
        self.made()
        return True

    async def _is_related(self, findings: list[str]) -> bool:
        # Recorded, since vectors differ a little between machines, and a replay must take the same path.
        closeness = await self._calls.observe("progress", partial(in_thread, lambda: self._measure(findings), "embed"))
        return closeness is None or bool(closeness >= RELATED)

    def _measure(self, findings: list[str]) -> float | None:
        try:
            embedder = load_embedder(self._calls.attempt.settings.embedding)
            self._goal_vectors = self._goal_vectors or embedder.embed(self._goals).tolist()
            return round(float((self._goal_vectors @ embedder.embed(findings).T).max()), 3)
        except EmbedderUnavailable:
            return None

"""The service's side of corroboration: recalling what has support, tracing a value, and marking an agent's repeats."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from jitney_core.services.memory import MEMORY_ID, SHOWN_IDS, Hit, Recall, Recalled, Remember, Trace, Traced
from jitney_core.services.operations import Caller
from jitney_core.tasks.events import Admitted, CallRecorded, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.values import Json
from jitney_memory import callers
from jitney_memory.long_term.records import EXPERIENCE, Reach
from jitney_memory.retrieval.refining import Refiner
from jitney_memory.retrieval.replica import Replica

if TYPE_CHECKING:
    from jitney_memory.search.index import MemoryIndex
    from jitney_memory.trust.evidence import EvidenceSearch

Outcome = TypeVar("Outcome")

_SPARE_HITS = 30
"""This many more than `k` are judged, since the best matches may lack support."""
_RECALLING = re.compile(rb'"name":"(?:recall|search)"')


class Corroboration:
    def __init__(self, replica: Replica, refiner: Refiner, tasks: TaskRepository) -> None:
        self._tasks = tasks
        self._replica = replica
        self._refiner = refiner

    async def recall(self, reach: Reach, request: Recall, needed: int) -> Recalled:
        found = await self._refiner.recall(reach, replace(request, k=request.k + _SPARE_HITS))

        def supported(search: EvidenceSearch) -> Recalled:
            hits: list[Hit] = []
            for hit in found.hits:
                if (
                    len(hits) < request.k
                    and (it := search.about_hit(hit, request.query))
                    and len(it.agreed_by) >= needed
                ):
                    hits.append(
                        replace(hit, claim=it.memory.text, agreed_by=it.agreed_by, contradicted_by=it.contradicted_by)
                    )
            return Recalled(hits, found.degraded or search.degraded)

        return await self._search(reach, supported) or found

    async def trace(self, caller: Caller, request: Trace) -> Traced:
        """What any step of the task recalled counts as shown, since it may have been passed on in another spelling."""
        sent, recalled = dict[str, Json](), list[str]()
        for event in await self._tasks.journal(caller.task_id):
            if event.kind == Admitted.kind and isinstance(it := decode_event(event.kind, event.payload), Admitted):
                sent = it.request.parameters
            elif event.kind == CallRecorded.kind and _RECALLING.search(event.payload):
                recalled += MEMORY_ID.findall(event.payload.decode())
        shown = list(dict.fromkeys([*request.shown, *recalled[-SHOWN_IDS:]]))

        def trace(search: EvidenceSearch) -> Traced:
            return Traced([search.about_value(value, shown) for value in request.values], search.degraded)

        reach = Reach(caller.tenant, None, callers.owners_for(caller, None))
        return replace(await self._search(reach, trace) or Traced([[] for _ in request.values]), sent=sent)

    async def with_witnesses(self, caller: Caller, memory: Remember) -> Remember:
        """What a task stores is a repeat if memory already had it, unless its worker saw a tool give it.

        A memory reaches a task in too many ways to follow: through another step, a conversation or an earlier task.
        """
        if not caller.task_id or not memory.source or memory.witnesses is not None or memory.kind in EXPERIENCE:
            return memory
        # A task that has no user may have recalled from any user's scope.
        reach = Reach(caller.tenant, None, callers.owners_for(caller, None) if caller.user else None)
        is_repeat = await self._search(reach, lambda search: search.is_repeat(memory.text))
        return replace(memory, witnesses=[]) if is_repeat else memory

    async def _search(self, reach: Reach, job: Callable[[EvidenceSearch], Outcome]) -> Outcome | None:
        def run(index: MemoryIndex) -> Outcome:
            from jitney_memory.trust.evidence import EvidenceSearch

            return job(EvidenceSearch(index, reach))

        return await self._replica.inspect(run)

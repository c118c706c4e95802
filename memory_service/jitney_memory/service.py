"""The memory service. Until long-term memory is used, it loads no index and no model."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from typing import Self
from weakref import WeakValueDictionary

from jitney_core.bus import Bus
from jitney_core.models import Models
from jitney_core.models.pacing import Pacer
from jitney_core.process import clock
from jitney_core.process.background import stop_tasks
from jitney_core.process.upkeep import repeat, run_chore
from jitney_core.services import memory as api
from jitney_core.services.operations import Caller, Handlers
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import TaskRepository
from jitney_core.text.embedding import load_embedder
from jitney_core.text.embedding.supplements import MULTILINGUAL, load_supplement
from jitney_core.text.language import is_foreign
from jitney_memory import callers
from jitney_memory.conversation.conversations import Conversations
from jitney_memory.long_term.archive import Archive
from jitney_memory.long_term.invented import InventedLists
from jitney_memory.long_term.records import CONVERSATION_SCOPE, USER_SCOPE, Reach
from jitney_memory.outcomes import Outcomes
from jitney_memory.prompts import model_named
from jitney_memory.retrieval.embeddings import Embeddings
from jitney_memory.retrieval.refining import Refiner
from jitney_memory.retrieval.replica import Replica
from jitney_memory.trust.citations import Citations
from jitney_memory.trust.corroboration import Corroboration
from jitney_memory.working import Working

FOLLOW_SECONDS = 2
UPKEEP_SECONDS = 60


class MemoryService:
    def __init__(self, store: Store, settings: Settings, partitions: int, *, bus: Bus | None = None) -> None:
        """With a bus, it learns from the tasks that end."""
        self._settings = chosen = settings.memory
        self._tasks = TaskRepository(store, partitions)
        self._working = Working(store, partitions)
        self._archive = Archive(store)
        self._embeddings = Embeddings(partial(load_embedder, settings.embedding))
        self._multilingual = Embeddings(partial(load_supplement, settings.embedding, MULTILINGUAL))
        self._replica = Replica(self._archive, self._embeddings, self._multilingual, settings)
        self._models = models = Models(settings.models, Pacer(store).take)
        self._refiner = Refiner(
            self._replica,
            rewriter=model_named(models, store, chosen.rewrite_model, "rewrite_model"),
            reranker=model_named(models, store, chosen.rerank_model, "rerank_model"),
            cross_encoder=chosen.cross_encoder,
        )
        self._invented = InventedLists(store, self._archive)
        self._citations = Citations(self._invented, self._replica, self._check_current)
        self._corroboration = Corroboration(self._replica, self._refiner, self._tasks)
        summariser = model_named(models, store, chosen.summary_model, "summary_model")
        self._conversations = Conversations(store, partitions, self._archive, summariser)
        self._outcomes = bus and Outcomes(bus, store, self._archive, self._conversations)
        self._background: list[asyncio.Task[None]] = []
        self._writers: WeakValueDictionary[frozenset[tuple[str, str]], asyncio.Lock] = WeakValueDictionary()
        self.handlers: Handlers = {
            api.REMEMBER: self._remember,
            api.REMEMBER_ALL: self._remember_all,
            api.RECALL: self._recall,
            api.FORGET: self._forget,
            api.REINFORCE: self._reinforce,
            api.BROWSE: self._browse,
            api.AUDIT: self._audit,
            api.READ_CONVERSATION: self._read_conversation,
            api.READ_WORKING: self._working.read,
            api.UPDATE_WORKING: self._working.update,
            api.TRACE: self._corroboration.trace,
            **self._citations.handlers,
        }

    async def __aenter__(self) -> Self:
        loops = [self._follow_memories(), repeat(UPKEEP_SECONDS, self._working.expire, self._expire_receipts)]
        if self._outcomes:
            loops += [repeat(FOLLOW_SECONDS, self._outcomes.catch_up), self._outcomes.keep_removing_notes()]
            loops.append(repeat(FOLLOW_SECONDS, self._conversations.summarise))
        self._background = [asyncio.create_task(loop) for loop in loops]
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop_tasks(*self._background)
        await self._embeddings.close()
        await self._multilingual.close()
        await self._replica.close()
        await self._models.close()

    async def _remember(self, caller: Caller, request: api.Remember) -> str:
        [id] = await self._remember_all(caller, api.RememberAll([request]))
        return id

    async def _remember_all(self, caller: Caller, request: api.RememberAll) -> list[str]:
        memories = [
            (callers.tenant_for(caller, memory.tenant) or "", callers.placed(caller, memory))
            for memory in request.memories
        ]
        scopes = frozenset((tenant, memory.scope) for tenant, memory in memories)
        texts = [memory.text for memory in request.memories]
        embedding = asyncio.create_task(self._embeddings.embed(texts, with_passages=True))
        try:
            # A short text is embedded sooner, but a key's value and a dialogue's turns go by the order of arrival.
            async with self._writers.setdefault(scopes, asyncio.Lock()):
                vectors = await embedding
                memories = [(tenant, await self._corroboration.with_witnesses(caller, it)) for tenant, it in memories]
                call, check = callers.call_key(caller), partial(self._check_current, caller)
                ids = await self._archive.remember(memories, vectors, call, author=caller.user, check=check)
        finally:
            embedding.cancel()
        await self._citations.clear(caller, memories)
        # The replica would make these in the background, but a recall straight after a large write would lack them.
        foreign = {id: text for id, text in zip(ids, texts, strict=True) if is_foreign(text)}
        if foreign and (vectors := await self._multilingual.embed(list(foreign.values()), with_passages=True)):
            await self._archive.save_vectors(dict(zip(foreign, vectors, strict=True)))
        self._replica.in_use.set()
        return ids

    async def _recall(self, caller: Caller, request: api.Recall) -> api.Recalled:
        tenant = callers.tenant_for(caller, request.tenant) or ""
        reach = Reach(tenant, callers.scopes_for(caller, request.scope), callers.owners_for(caller, request.scope))
        if request.corroborated:
            return await self._corroboration.recall(reach, request, request.corroborated)
        return await self._refiner.recall(reach, request)

    async def _forget(self, caller: Caller, request: api.Forget) -> int:
        tenant = callers.tenant_for(caller, request.tenant)
        scope = None if request.scope is None else callers.written_scope(caller, request.scope)
        owners = callers.owners_for(caller, scope)
        await self._check_current(caller)
        if request.id is not None:
            count = await self._archive.forget_one(request.id, tenant, scope, owners, callers.call_key(caller))
        else:
            await self._learn_outcomes()  # Or a task that has just ended would bring its conversation back.
            conversations = await self._conversations_to_forget(caller, tenant or "", scope)
            count = await self._archive.forget_all(tenant or "", scope, owners, conversations, callers.call_key(caller))
            if callers.is_operator(caller) and (
                scope is None or (scope.startswith(USER_SCOPE) and scope != USER_SCOPE)
            ):
                await self._invented.erase(tenant or "", scope and scope.removeprefix(USER_SCOPE))
        if count:
            await self._replica.purge()
        return count

    async def _conversations_to_forget(self, caller: Caller, tenant: str, scope: str | None) -> list[str] | None:
        """None is all of them, whoever their users are."""
        if callers.is_operator(caller):
            return None
        if scope and scope.startswith(CONVERSATION_SCOPE):
            return await self._conversations.keys_of(tenant, scope.removeprefix(CONVERSATION_SCOPE), caller.user)
        return []

    async def _reinforce(self, caller: Caller, request: api.Reinforce) -> float | None:
        tenant = callers.tenant_for(caller, request.tenant)
        await self._check_current(caller)
        # The reflector passes on a low score for a whole task. That may demote a fact, but is no reason to hide it.
        floor = self._settings.min_confidence if caller.agent.startswith(callers.BUILT_IN) else 0
        owners = callers.owners_for(caller, None)
        return await self._archive.reinforce(
            request.id, tenant, owners, request.helped, floor, callers.call_key(caller)
        )

    async def _browse(self, caller: Caller, request: api.Browse) -> api.Page:
        tenant = callers.tenant_for(caller, request.tenant)
        if request.after is None:
            await self._learn_outcomes()
        if tenant is None and request.scope is not None:  # A scope lies within one tenant.
            tenant = ""
        return await self._archive.browse(tenant, request.scope, request.after)

    async def _audit(self, caller: Caller, request: api.Audit) -> list[api.Finding]:
        from jitney_memory.retrieval.findings import audit

        tenant = callers.tenant_for(caller, request.tenant) or ""
        page = await self._browse(caller, api.Browse(tenant, request.scope))
        memories = page.memories
        while page.after:
            page = await self._browse(caller, api.Browse(tenant, request.scope, page.after))
            memories += page.memories
            await asyncio.sleep(0)  # SQLite answers without yielding, and the heartbeat must go on.
        return await asyncio.to_thread(list, audit(memories, datetime.fromtimestamp(clock.now(), UTC), self._settings))

    async def _read_conversation(self, caller: Caller, request: api.ReadConversation) -> api.Conversation:
        tenant = callers.tenant_for(caller, request.tenant) or ""
        if not (id := caller.conversation if request.id is None else request.id):
            return api.Conversation("", 0, [])
        await self._learn_outcomes()
        user = request.user if callers.is_operator(caller) else caller.user
        return await self._conversations.read(tenant, id, user, request.tokens)

    async def _learn_outcomes(self) -> None:
        if self._outcomes:
            await self._outcomes.catch_up()

    async def _expire_receipts(self) -> bool:
        await self._learn_outcomes()  # A replica may have stopped before it removed a note, whose receipt is needed.
        return await self._archive.expire_receipts()

    async def _check_current(self, caller: Caller) -> None:
        """The fence is in another shard than long-term memory, so a cancel does not stop a write that has passed it."""
        if caller.task_id and await self._tasks.change_if_current(caller) is None:
            raise callers.superseded(caller)

    async def _follow_memories(self) -> None:
        await run_chore(self._replica.follow)
        await self._replica.in_use.wait()
        await repeat(FOLLOW_SECONDS, self._replica.follow)

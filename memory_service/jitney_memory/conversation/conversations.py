"""Conversations in the store. Each belongs to one user, so users who choose the same id have one each."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime

import msgspec

from jitney_core.services.memory import Conversation, Remember
from jitney_core.store import Store, Table
from jitney_core.tasks.events import Admitted, decode_event
from jitney_core.tasks.repository import TaskRepository
from jitney_core.text.tokens import cut_to
from jitney_memory.conversation.history import EPISODE_TURNS, Exchange, History, decode_history
from jitney_memory.conversation.rendering import context_of
from jitney_memory.conversation.sentences import facts_in
from jitney_memory.conversation.turns import EndedTurn
from jitney_memory.long_term.archive import Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import CONVERSATIONS, conversation_key, conversation_scope, user_scope
from jitney_memory.prompts import Complete, models_may_be_called, summarise

_Get = Callable[[Sequence[tuple[Table, str]]], Awaitable[list[bytes | None]]]

_SUMMARY_TOKENS = 120
_FACTS_PER_TURN = 10


class Conversations:
    def __init__(self, store: Store, partitions: int, archive: Archive, summariser: Complete | None) -> None:
        self._store = store
        self._tasks = TaskRepository(store, partitions)
        self._archive = archive
        self._summariser = summariser
        self._unsummarised: set[str] = set()

    async def read(self, tenant: str, id: str, user: str | None, tokens: int) -> Conversation:
        """With None for a user, it reads the first conversation that had this id."""
        if user is None:
            history = decode_history(*await self._store.get([(CONVERSATIONS, conversation_key(tenant, id))]))
        else:
            _, history = await self._find(self._store.get, tenant, id, user)
        return context_of(history, tokens)

    async def keys_of(self, tenant: str, id: str, user: str) -> list[str]:
        """The key of the user's conversation, if it has begun."""
        key, history = await self._find(self._store.get, tenant, id, user)
        return [key] if history.turns else []

    async def record(self, edit: Edit, tenant: str, id: str, user: str, ended: EndedTurn) -> None:
        key, history = await self._find(edit.get, tenant, id, user)
        exchange = ended.exchanges[-1]
        if any((turn.task_id, turn.at) == (exchange.task_id, exchange.at) for turn in history.recent):
            return
        for each in ended.exchanges:
            history.add(each, keep_transcript=self._summariser is not None)
        for handoff in ended.handoffs:
            history.hand_off(handoff)
        if ended.lost_agent:
            history.in_charge = None
        await edit.replace(CONVERSATIONS, key, msgspec.json.encode(history))
        if self._summariser:
            self._unsummarised.add(key)

        scope = user_scope(user) if user else conversation_scope(id)
        at, origin = datetime.fromtimestamp(exchange.at, UTC), {"conversation": id}
        facts = [
            Remember(fact.text, scope=scope, key=fact.key, source=user, at=at, metadata=origin, kind=fact.kind)
            for each in ended.exchanges
            for fact in facts_in(each.text)
        ]
        await edit.remember([(tenant, fact) for fact in facts[:_FACTS_PER_TURN]], merge_metadata=True)

    async def summarise(self) -> None:
        """Have the model rewrite finished episodes. Until it has, and if it cannot, their extracts serve."""
        while self._summariser and self._unsummarised and await models_may_be_called(self._store):
            key = self._unsummarised.pop()
            for episode in decode_history(*await self._store.get([(CONVERSATIONS, key)])).episodes:
                if episode.transcript and episode.turns == EPISODE_TURNS:
                    if not (summary := await summarise(self._summariser, episode.transcript)):
                        break  # The conversation's next turn asks again.
                    await self._save(key, episode.transcript, cut_to(summary, _SUMMARY_TOKENS))

    async def _find(self, get: _Get, tenant: str, id: str, user: str) -> tuple[str, History]:
        """The user's conversation and the key that it is kept under, whether or not it has begun."""
        first_key, later_key = conversation_key(tenant, id), conversation_key(tenant, id, user)
        first_row, later_row = await get([(CONVERSATIONS, first_key), (CONVERSATIONS, later_key)])
        if later_row:
            return later_key, decode_history(later_row)
        first, own = decode_history(first_row), History(user=user)
        if first.user is None:
            senders = await self._senders(tenant, id, first)
            if set(senders.values()) <= {user}:
                first.user = user
            else:  # Its pins, details and summaries mix several users' words. Only whole turns can be told apart.
                for turn in first.recent:
                    if senders.get(turn.task_id) == user:
                        own.add(Exchange(turn.task_id, turn.at, turn.text, result=turn.reply))
        return (first_key, first) if first.user == user else (later_key, own)

    async def _senders(self, tenant: str, id: str, history: History) -> dict[str, str]:
        """The user of each recent turn whose task has not expired, by the task's id."""
        task_ids = [turn.task_id for turn in history.recent]
        journals = await self._tasks.journals(task_ids) if task_ids else []
        senders = {}
        for task_id, journal in zip(task_ids, journals, strict=True):
            for admitted in (decode_event(it.kind, it.payload) for it in journal if it.kind == Admitted.kind):
                assert isinstance(admitted, Admitted)
                if (admitted.request.tenant, admitted.request.conversation) == (tenant, id):  # Ids can be used again.
                    senders[task_id] = admitted.request.user
        return senders

    async def _save(self, key: str, transcript: str, summary: str) -> None:
        async def plan(edit: Edit) -> None:
            history = decode_history(*await edit.get([(CONVERSATIONS, key)]))
            for episode in history.episodes:
                if episode.transcript == transcript:
                    episode.summary, episode.transcript = summary, ""
                    await edit.replace(CONVERSATIONS, key, msgspec.json.encode(history))

        await self._archive.write(plan)

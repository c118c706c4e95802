"""Conversations in the store."""

from datetime import UTC, datetime

import msgspec

from jitney_core import limits
from jitney_core.services.memory import Conversation, Remember
from jitney_core.store import Store
from jitney_core.text.tokens import cut_to
from jitney_memory.conversation.context import context_of
from jitney_memory.conversation.history import EPISODE_TURNS, Exchange, decode_history
from jitney_memory.conversation.sentences import facts_in
from jitney_memory.long_term.archive import Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import CONVERSATIONS, conversation_key, conversation_scope
from jitney_memory.prompts import Complete, summarise

_SUMMARY_TOKENS = 120
_FACTS_PER_TURN = 10


class Conversations:
    def __init__(self, store: Store, archive: Archive, summariser: Complete | None) -> None:
        self._store = store
        self._archive = archive
        self._summariser = summariser
        self._unsummarised: set[str] = set()

    async def read(self, tenant: str, id: str, tokens: int) -> Conversation:
        [row] = await self._store.get([(CONVERSATIONS, conversation_key(tenant, id))])
        return context_of(decode_history(row), tokens)

    async def record(self, edit: Edit, tenant: str, id: str, user: str, exchange: Exchange) -> None:
        key = conversation_key(tenant, id)
        history = decode_history(*await edit.get([(CONVERSATIONS, key)]))
        if any((turn.task_id, turn.at) == (exchange.task_id, exchange.at) for turn in history.recent):
            return
        history.add(exchange, keep_transcript=self._summariser is not None)
        await edit.replace(CONVERSATIONS, key, msgspec.json.encode(history))
        if self._summariser:
            self._unsummarised.add(key)

        scope = f"user:{user}" if user else conversation_scope(id)
        at = datetime.fromtimestamp(exchange.at, UTC)
        if len(scope) <= limits.NAME_CHARACTERS:
            origin = {"conversation": id}
            facts = [
                Remember(fact.text, scope=scope, key=fact.key, source=user, at=at, metadata=origin, kind=fact.kind)
                for fact in facts_in(exchange.text)
            ]
            await edit.remember([(tenant, fact) for fact in facts[:_FACTS_PER_TURN]])

    async def summarise(self) -> None:
        """Have the model rewrite finished episodes. Until it has, and if it cannot, their extracts serve."""
        while self._summariser and self._unsummarised:
            key = self._unsummarised.pop()
            for episode in decode_history(*await self._store.get([(CONVERSATIONS, key)])).episodes:
                if episode.transcript and episode.turns == EPISODE_TURNS:
                    if not (summary := await summarise(self._summariser, episode.transcript)):
                        break  # The conversation's next turn asks again.
                    await self._save(key, episode.transcript, cut_to(summary, _SUMMARY_TOKENS))

    async def _save(self, key: str, transcript: str, summary: str) -> None:
        async def plan(edit: Edit) -> None:
            history = decode_history(*await edit.get([(CONVERSATIONS, key)]))
            for episode in history.episodes:
                if episode.transcript == transcript:
                    episode.summary, episode.transcript = summary, ""
                    await edit.replace(CONVERSATIONS, key, msgspec.json.encode(history))

        await self._archive.write(plan)

"""Memories that are a user's only in part, or that do not say whose they are."""

import msgspec
import pytest

from jitney_core.store import Change
from jitney_core.tasks.calls import Checkpoint
from jitney_core.tasks.events import Admitted, CallRecorded
from jitney_core.tasks.repository import TaskRepository
from jitney_core.tasks.requests import Request
from jitney_core.wire import Event
from jitney_memory.conversation.history import Exchange, History
from jitney_memory.erasure import erase_in_first_format, erase_memory
from jitney_memory.long_term import edit
from jitney_memory.long_term.records import CONVERSATIONS, conversation_key
from tests.erasure.practice import tables_holding
from tests.memory.rig import PARTITIONS, running, texts

ANA, BEN = "zqanaqzx", "zqbenqzx"


@pytest.fixture
async def rig(sqlite_backend):
    async with running(sqlite_backend) as rig:
        yield rig


async def erase(rig, user):
    await erase_memory(TaskRepository(rig.store, PARTITIONS), "", user, [])
    assert await tables_holding(rig.store, user) == set()


async def begin(rig, key, user, **turns):
    history = History(user=user)
    for task_id, text in turns.items():
        history.add(Exchange(task_id, 0.0, text))
    await rig.store.commit(Change(CONVERSATIONS.shard).put(CONVERSATIONS, key, msgspec.json.encode(history)))


@pytest.mark.parametrize("writers", [(ANA, BEN), (BEN, ANA), ("", ANA, BEN), (ANA, BEN, "", ANA)])
async def test_a_shared_memory_loses_what_each_author_gave_and_goes_with_the_last(rig, writers):
    for user in writers:
        memory, name = rig.agent(user=user) if user else rig.memory, user or "office"
        await memory.remember("The lift is broken", scope="house", key="lift", source="notice")
        details = {"source": f"{name}@example.org", "metadata": {name: 1, "told": name}}
        await memory.remember("The lift is broken", scope="house", key="lift", **details)

    await erase(rig, ANA)
    [hit] = await rig.memory.recall("lift")
    assert {"notice", f"{BEN}@example.org"} <= {hit.source, *hit.other_sources} and hit.metadata[BEN] == 1

    await erase(rig, BEN)
    left = [hit.metadata for hit in await rig.memory.recall("lift")]
    assert left == ([{"office": 1, "told": "office"}] if "" in writers else [])


async def test_past_the_most_authors_a_repeat_adds_nothing_that_could_not_be_erased(rig, monkeypatch):
    monkeypatch.setattr(edit, "_AUTHORS_KEPT", 1)
    for user in (BEN, ANA):
        await rig.agent(user=user).remember("The lift is broken", scope="house", source=user, metadata={user: 1})
    assert await tables_holding(rig.store, ANA) == set()
    await erase(rig, BEN)
    assert texts(await rig.memory.recall("lift")) == ["The lift is broken"]


async def test_a_conversations_scope_goes_unless_somebody_else_has_chosen_its_id(rig):
    for id in ("own", "common"):
        await begin(rig, conversation_key("", id), ANA, t1="Hello")
        await rig.memory.remember(f"A note on {id}", scope=f"conversation:{id}")
    await begin(rig, conversation_key("", "common", ""), "", t2="Hello")
    await erase(rig, ANA)
    assert texts(await rig.memory.recall("note")) == ["A note on common"]


async def test_what_the_first_format_stored_is_found_through_the_users_journals(rig):
    def event(it):
        return Event(kind=it.kind, payload=msgspec.json.encode(it))

    async def remembered(text, **details):
        id = await rig.memory.remember(text, **details)  # With no author, as in that format.
        return event(CallRecorded(step="s", attempt=1, call=Checkpoint("c", "memory", "remember", value=id)))

    await rig.memory.remember("The lift is broken", source="notice")
    await rig.memory.remember(f"{ANA} has called", scope="conversation:own")
    await begin(rig, conversation_key("", "own"), None, t1=ANA)
    later_turns = {f"b{number}": f"Call me {BEN}" for number in range(6)}
    await begin(rig, conversation_key("", "common"), None, t2=f"Remember that I am {ANA}", **later_turns)
    journals = [
        [event(Admitted(Request(conversation=id, user=ANA), "", 0, 1, (0, 0))) for id in ("own", "common")],
        [await remembered(f"{ANA} has a cat"), await remembered("The lift is broken", source="a tenant")],
        [Event(kind=CallRecorded.kind, payload=b"{damaged")],
    ]

    await erase_in_first_format(rig.store, "", ANA, ["t1", "t2"], journals)

    await erase(rig, ANA)
    assert texts(await rig.memory.recall("lift")) == ["The lift is broken"]
    assert len((await rig.memory.conversation("common")).turns) == 5

"""What people have said about writes in doubt. An answer goes to the task's journal, and not to the ledger."""

from jitney_core.journal.events import ReviewAnswered, decode_event
from jitney_core.journal.reading import read_journals
from jitney_core.reviews import review_id
from jitney_core.store import Store
from jitney_tools.ledger.entries import Entry, Place
from jitney_tools.runs import Done


async def adopt_answer(store: Store, partitions: int, place: Place, row: bytes) -> bool:
    """If a person has given the result of this entry's write, record it, and say that the row has changed."""
    entry = Entry.decode(row)
    if not (entry.doubt and entry.task_id):
        return False
    wanted = review_id(entry.task_id, entry.doubt)
    [journal] = await read_journals(store, partitions, [entry.task_id])
    for event in (decode_event(it.kind, it.payload) for it in journal if wanted.encode() in it.payload):
        if isinstance(event, ReviewAnswered) and event.review == wanted and event.answer.verdict == "answered":
            await store.commit(place.swap(row, entry.finished(Done(event.answer.value)).encode()))
            return True
    return False

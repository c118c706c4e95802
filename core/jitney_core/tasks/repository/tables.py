"""Where tasks live in the store. Each partition has a shard, so that one commit covers a batch of decisions."""

from functools import cache

from jitney_core.store import Table
from jitney_core.wire.partitioning import partition_of

MANIFESTS = Table("crew", "manifests")
"""The latest packed manifest of each app and role, by `app/role`."""


class TaskTables:
    def __init__(self, partition: int) -> None:
        self.shard = shard = f"p{partition}"
        self.ownership = Table(shard, "ownership")
        """The partition's epoch, offsets and unpublished messages."""
        self.summaries = Table(shard, "summaries")
        """A `Summary` by task id, from a task's first event until it expires."""
        self.packed = Table(shard, "packed")
        """The journals of ended tasks, by id. Events that came after the packing are in the task's `journal`."""
        self.open = Table(shard, "open")
        """The open tasks, by id. A new owner starts with those whose row is empty. The others have a `Dormancy`."""
        self.arrivals = Table(shard, "arrivals", ordered=True)
        """Tasks by `time_key` of their admission."""
        self.endings = Table(shard, "endings", ordered=True)
        """Tasks by `time_key` of when their retention began. A row holds the time in its task's key in `arrivals`."""
        self.unindexed = Table(shard, "unindexed", ordered=True)
        """The keys in `arrivals` of the finished tasks that are in no segment of the index yet."""
        self.unlearned = Table(shard, "unlearned", ordered=True)
        """By `time_key` of their ends, the tasks that concern the memory service, until it has learned from them."""
        self.index_stale = Table(shard, "index-stale", ordered=True)
        """The keys in `arrivals` of the erased tasks that a segment may still describe as they were."""
        self.index_catalogue = Table(shard, "index-catalogue")
        self.index_chunks = Table(shard, "index-chunks")
        self.fences = Table(shard, "fences")
        self.reviews = Table(shard, "reviews")
        """The open reviews of each task that has any, by task id."""
        self.answers = Table(shard, "answers")
        """The results that people gave for `once` writes in doubt, by run. They never expire."""
        self.dead_letters = Table(shard, "dead-letters", ordered=True)
        self.resendings = Table(shard, "resendings")
        """When each dead letter was last sent again, under the letter's own key."""
        self.key_places = Table(shard, "key-places")
        """Every place in the lines of the keys whose home is here."""
        self.key_holders = Table(shard, "key-holders")
        self.schedules = Table(shard, "schedules")

    def journal(self, task_id: str) -> Table:
        """One row of `Events` per commit, by the number of its first event."""
        return Table(self.shard, f"journal:{task_id}")

    def index_segment(self, number: int) -> Table:
        return Table(self.shard, f"index:{number}")

    def ledger(self, task_id: str) -> Table:
        """The tool service's record of a task's writes. It expires with the task."""
        return Table(self.shard, f"ledger:{task_id}")


@cache
def partition_tables(partition: int) -> TaskTables:
    return TaskTables(partition)


def task_tables(task_id: str, partitions: int) -> TaskTables:
    return partition_tables(partition_of(task_id, partitions))

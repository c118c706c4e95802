"""Decisions are stored, and only then published.

One atomic change per partition holds the events, the offsets that led to them, and the messages that follow from them.
It expects the ownership row that this supervisor last wrote. So a commit fails if another supervisor has taken the
partition, and also if the store has lost what it acknowledged.
"""

from dataclasses import dataclass
from functools import partial

import msgspec

from jitney_core import limits
from jitney_core.bus import Bus, Lane, Outgoing, Topic
from jitney_core.errors import InputError
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import IN_TRANSIT_SECONDS, REFERENCE, Blobs
from jitney_core.store import Change, Store
from jitney_core.tasks.repository.ownership import OUTBOX, OWNER, decode_ownership, pack_outbox
from jitney_core.tasks.repository.tables import partition_tables, time_key
from jitney_core.wire import AgentMessage, Report
from jitney_supervisor.decisions.sealing import Sealer
from jitney_supervisor.decisions.world import Sending, Share, World
from jitney_supervisor.shell import filing
from jitney_supervisor.shell.halting import data_lost

_encode = msgspec.json.Encoder().encode


@dataclass(slots=True)
class Tenure:
    """What the store holds of a partition, as far as its owner knows."""

    row: bytes
    outbox_at: float | None = None
    """When the outbox was filled, if it has not been emptied since."""


class Committer:
    def __init__(self, world: World, bus: Bus, store: Store, blobs: Blobs) -> None:
        self.tenures: dict[int, Tenure] = {}
        self._world = world
        self._bus = bus
        self._store = store
        self._blobs = blobs
        self._sealer = Sealer(world)

    async def commit(self, shares: list[Share], extras: dict[int, Change]) -> list[Share]:
        """Commit and publish, and return the shares that turned out to be another supervisor's."""
        drafts = [await self._draft(share, extras.get(share.number)) for share in shares]
        applied = await retry_until_reachable(partial(self._store.commit, *(change for change, _, _ in drafts)))
        fenced, records = [], []
        for share, (_, row, outgoing), done in zip(shares, drafts, applied, strict=True):
            if done or await self._was_applied(share, row):
                self.tenures[share.number] = Tenure(row, self._world.now if outgoing else None)
                records += outgoing
            else:
                fenced.append(share)
        if records:
            records.sort(key=lambda record: record.lane.topic is not Topic.INBOX)  # Workers are waiting.
            await self._bus.publish(records)
        return fenced

    async def _draft(self, share: Share, extra: Change | None) -> tuple[Change, bytes, list[Outgoing]]:
        tables, tenure = partition_tables(share.number), self.tenures[share.number]
        change = extra or Change(tables.shard)
        for task in share.changed:
            share.sendings += filing.file(task, self._sealer.seal(task), tables, change)
        self._sealer.stamp(share)
        for letter in share.dead_letters:
            name = f"{letter.origin.topic}-{letter.origin.partition}-{letter.origin.offset}"
            change.put(tables.dead_letters, time_key(letter.at, name), letter.SerializeToString())
        outgoing = []
        for sending in share.sendings:
            value = sending.message.SerializeToString()
            if len(value) > limits.RECORD_BYTES:
                sending, value = await self._shrink(sending)
            outgoing.append(Outgoing(sending.lane, sending.key.encode() or None, value))
        if outgoing:
            change.put(tables.ownership, OUTBOX, pack_outbox(outgoing))
        elif tenure.outbox_at is not None:
            change.delete(tables.ownership, OUTBOX)
        share.ownership.serial += 1
        row = _encode(share.ownership)
        return change.expect(tables.ownership, OWNER, tenure.row).put(tables.ownership, OWNER, row), row, outgoing

    async def _shrink(self, sending: Sending) -> tuple[Sending, bytes]:
        message, retention_seconds = sending.message, self._world.settings.retention_seconds
        if message.HasField("task_result"):  # Its readers know nothing of parcels.
            name = "result_data" if message.task_result.success else "partial"
            data = getattr(message.task_result, name)
            if len(data) <= limits.PARCEL_BYTES:
                blob = await retry_until_reachable(partial(self._blobs.put, data, retention_seconds))
                setattr(message.task_result, name, _encode({REFERENCE: blob}))
            else:
                message.task_result.partial = b""  # The journal has it.
            return sending, message.SerializeToString()
        keep_seconds = IN_TRANSIT_SECONDS if message.HasField("assignment") else retention_seconds
        try:
            return sending, await retry_until_reachable(partial(self._blobs.wrap, message, keep_seconds))
        except InputError as error:
            return self._failure_instead(sending, error)

    def _failure_instead(self, sending: Sending, error: InputError) -> tuple[Sending, bytes]:
        """Only an assignment can outgrow a parcel. It fails as if its worker had said so."""
        message, assignment = sending.message, sending.message.assignment
        failure = _encode({"code": "too_large", "message": f"The step's input and checkpoints: {error}", "final": True})
        report = Report(step=assignment.step, attempt=assignment.attempt, failed=failure)
        message = AgentMessage(task_id=message.task_id, sender_id=sending.key, report=report)
        lane = Lane(Topic.REPORTS, self._world.tasks[message.task_id].partition)
        return Sending(lane, message.task_id, message), message.SerializeToString()

    async def _was_applied(self, share: Share, row: bytes) -> bool:
        """A commit whose answer was lost is sent again, and then fails because of its own first try."""
        [found] = await retry_until_reachable(
            partial(self._store.get, [(partition_tables(share.number).ownership, OWNER)])
        )
        if found == row:
            return True
        if found is None or decode_ownership(found).epoch <= share.ownership.epoch:
            raise data_lost(share.number, "it no longer holds this supervisor's last commit")
        return False

"""Gives the decider its inputs, and carries out each decision: it is stored, and only then published."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

import msgspec
import structlog

from jitney_core import limits
from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.errors import InputError
from jitney_core.process import clock
from jitney_core.process.background import wait_for_event
from jitney_core.process.upkeep import retry_until_reachable
from jitney_core.services.blobs import IN_TRANSIT_SECONDS, REFERENCE, Blobs
from jitney_core.settings import Settings
from jitney_core.tasks.repository.writing import PartitionChange, TaskWriter
from jitney_core.wire import AgentMessage, Report
from jitney_supervisor.decisions.decider import Decider
from jitney_supervisor.decisions.interface import Census, CensusWanted, Decision, Input, Outbound, PartitionsDropped
from jitney_supervisor.shell.inspection import COMMIT_HEADER
from jitney_supervisor.shell.sender import Sender

_log = structlog.get_logger()
_encode = msgspec.json.Encoder().encode

Observer = Callable[[PartitionChange, Decision], None]
"""Called with each change once it is committed, and with the decision that it is part of."""

_CENSUS_SECONDS = 1.0


class Driver:
    def __init__(self, decider: Decider, writer: TaskWriter, sender: Sender, blobs: Blobs, settings: Settings) -> None:
        self.decision = decider.drain()
        """The latest."""
        self.observers: list[Observer] = []
        self.woken = asyncio.Event()
        """Set when there is something for the loop to do."""
        self.submitted: list[Input] = []
        self._decider = decider
        self._writer = writer
        self._sender = sender
        self._blobs = blobs
        self._retention_seconds = settings.retention_seconds
        self._census = Census()
        self._counted = asyncio.Event()

    def submit(self, input: Input) -> None:
        """For work beside the loop, which must not step the decider while a decision is being committed."""
        self.submitted.append(input)
        self.woken.set()

    async def census(self) -> Census:
        """A fresh one, or the last if the loop is waiting out an outage."""
        self._counted.clear()
        if not any(isinstance(input, CensusWanted) for input in self.submitted):
            self.submit(CensusWanted())
        await wait_for_event(self._counted, _CENSUS_SECONDS)
        return self._census

    async def decide(self, inputs: Iterable[Input]) -> Decision:
        """Only the loop calls this. A partition whose commit is refused is dropped."""
        self._decider.step(inputs, clock.now(), clock.monotonic())
        decision = self.decision = self._decider.drain()
        if decision.census:
            self._census = decision.census
            self._counted.set()
        if decision.manifests:
            await self._writer.save_manifests(decision.manifests)
        if decision.changes and (fenced := await self._commit_and_publish(decision)):
            _log.warning("another supervisor has taken over", partitions=fenced)
            await self.drop(fenced)
        return decision

    async def drop(self, partitions: list[int]) -> None:
        for partition in partitions:
            del self._writer.owned[partition]
        await self.decide([PartitionsDropped(partitions)])
        self.woken.set()

    async def _commit_and_publish(self, decision: Decision) -> list[int]:
        outboxes: dict[int, list[Outgoing]] = {}
        for partition, messages in decision.messages.items():
            outbox = outboxes[partition] = []
            for outbound in messages:
                if len(value := outbound.message.SerializeToString()) > limits.RECORD_BYTES:
                    outbound, value = await self._shrink(partition, outbound)
                outbox.append(Outgoing(outbound.lane, outbound.key.encode() or None, value))
        to_store = {partition: self._sender.unconfirmed(partition) + new for partition, new in outboxes.items()}
        fenced = await self._writer.commit(decision.changes, to_store, decision.at)
        committed = [change for change in decision.changes if change.partition not in fenced]
        for change in committed:
            _name_commit(outboxes[change.partition], change.ownership.serial)
        await self._sender.send({change.partition: outboxes[change.partition] for change in committed})
        for change in committed:
            for observe in self.observers:
                observe(change, decision)
        return fenced

    async def _shrink(self, partition: int, outbound: Outbound) -> tuple[Outbound, bytes]:
        """Put the bulk of a message that is too large for the bus into the store."""
        message = outbound.message
        if message.HasField("task_result"):  # Upstream readers cannot open a parcel, so only the value is replaced.
            name = "result_data" if message.task_result.success else "partial"
            data = getattr(message.task_result, name)
            if len(data) <= limits.PARCEL_BYTES:
                blob = await retry_until_reachable(
                    partial(self._blobs.put, data, self._retention_seconds, message.task_id)
                )
                setattr(message.task_result, name, _encode({REFERENCE: blob}))
            else:
                message.task_result.partial = b""  # The journal has it.
            return outbound, message.SerializeToString()
        keep_seconds = IN_TRANSIT_SECONDS if message.HasField("assignment") else self._retention_seconds
        try:
            return outbound, await retry_until_reachable(partial(self._blobs.wrap, message, keep_seconds))
        except InputError as error:
            return _failure_instead(partition, outbound, error)


def _name_commit(outbox: list[Outgoing], serial: int) -> None:
    """The next owner reads this, and so notices if the store has forgotten a commit whose events were published."""
    if last := next((record for record in reversed(outbox) if record.lane.topic is Topic.EVENTS), None):
        last.headers = [(COMMIT_HEADER, b"%d" % serial)]


def _failure_instead(partition: int, outbound: Outbound, error: InputError) -> tuple[Outbound, bytes]:
    """Only an assignment can outgrow a parcel. It fails as if its worker had said so."""
    task_id, assignment = outbound.message.task_id, outbound.message.assignment
    failure = _encode({"code": "too_large", "message": f"The step's input and checkpoints: {error}", "final": True})
    report = Report(step=assignment.step, attempt=assignment.attempt, failed=failure)
    message = AgentMessage(task_id=task_id, sender_id=outbound.key, report=report)
    return Outbound(Lane(Topic.REPORTS, partition), task_id, message), message.SerializeToString()

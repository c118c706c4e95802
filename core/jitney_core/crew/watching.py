"""How a reader gets a task's chunks from a worker.

The worker keeps what each step has emitted, and publishes nothing until it is asked. A reader sends a `Watch` to the
inbox of each worker that the task's journal names. The worker answers with all that it has of the task, and then with
each new piece. Answers go to the reader's own address on `chunks`, so a reader is not sent other readers' chunks.
"""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.crew.mailbox import addressed
from jitney_core.values import Json
from jitney_core.wire import Address, AgentMessage, ServiceReply, ServiceRequest

WATCH = "watch"
RENEW_SECONDS = 10.0
LAPSE_SECONDS = 3 * RENEW_SECONDS
"""A watch that is not renewed ends after this long, since its reader may have died."""

EmittedKind = Literal["text", "tool", "value", "reset"]


class Piece(Struct, array_like=True):
    """One thing that an attempt emitted. Its secrets are not masked yet."""

    step: str
    attempt: int
    kind: EmittedKind | Literal["closed"]
    """`closed` is an attempt's last piece. Its data says whether the step succeeded."""
    data: Json
    after_call: str | None = None
    """None if the worker expects no secrets. Otherwise the id of the attempt's latest checkpoint, or empty before the
    first. The piece may hold a secret that the journal knows only once it has that checkpoint."""


class Watch(Struct, omit_defaults=True):
    """Starts a watch, renews it or ends it. The worker answers all but the last, even if it has no pieces to send."""

    id: str
    task_id: str
    tenant: str
    serial: int = 1
    """Counts the messages of one watch. Only the first may start it."""
    stop: bool = False


class Batch(Struct, array_like=True):
    watch: str
    number: int
    """From 0 without gaps, so that a reader can tell a repeat or a loss. `LAPSED` if the watch has ended."""
    serial: int
    """Every piece that was emitted before the `Watch` with this serial arrived has now been sent."""
    pieces: Raw


LAPSED = -1

_decode_batches = msgspec.json.Decoder(list[Batch]).decode


def watch_record(worker: Address, reader: Address, watch: Watch) -> Outgoing:
    request = ServiceRequest(operation=WATCH, reply_to=reader, body=msgspec.json.encode(watch))
    return addressed(worker, AgentMessage(service_request=request).SerializeToString())


def batches_record(reader: Address, batches: Iterable[Batch]) -> Outgoing:
    message = AgentMessage(service_reply=ServiceReply(body=msgspec.json.encode(list(batches))))
    return Outgoing(Lane(Topic.CHUNKS, reader.partition), reader.id.encode(), message.SerializeToString())


def batches_in(reply: ServiceReply) -> list[Batch]:
    return _decode_batches(reply.body or b"[]")

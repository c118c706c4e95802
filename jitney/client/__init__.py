"""The client: submit tasks, follow and steer them, answer reviews, and reach the tools and the memory."""

from jitney.client.client import Client, connect, open_client
from jitney.client.reviews import Review
from jitney.client.task import Task
from jitney.client.transport import ChatReply, Chunk, Event, WorkerInfo
from jitney.signals import SignalOutcome

__all__ = [
    "ChatReply",
    "Chunk",
    "Client",
    "Event",
    "Review",
    "SignalOutcome",
    "Task",
    "WorkerInfo",
    "connect",
    "open_client",
]

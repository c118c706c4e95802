"""Judges a run from outside: by `results`, `events` and the tool's own record.

It shares only the wire schema with Jitney. It has its own Kafka consumer, and its own reading of the hash chain.
"""

import json
import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from aiokafka import AIOKafkaConsumer, TopicPartition

from jitney_core.wire import AgentMessage, Event

_EXCUSES = {"not_paid", "worker_crashed"}
"""The two failures that faults may rightly cause."""
_STARTS = {"step_assigned", "call_allowed"}


@dataclass
class History:
    expected: dict[str, object] = field(default_factory=dict)
    """Each task that reached the bus, and the value that it should have."""
    cancelled: set[str] = field(default_factory=set)
    messages: list[AgentMessage] = field(default_factory=list)
    """All of `results` and `events`, repeats included."""
    writes: list[str] = field(default_factory=list)
    forgotten: list[tuple[float, float]] = field(default_factory=list)
    """The stretches of time that a restore took from the store."""


async def read_topics(url: str, namespace: str, partitions: int) -> list[AgentMessage]:
    lanes = [TopicPartition(f"{namespace}.{topic}", it) for topic in ("results", "events") for it in range(partitions)]
    messages = []
    brokers = url.removeprefix("kafka://").split(",")
    async with AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
        consumer.assign(lanes)
        for lane, end in (await consumer.end_offsets(lanes)).items():
            while await consumer.position(lane) < end:
                for records in (await consumer.getmany(timeout_ms=500)).values():
                    messages += [AgentMessage.FromString(record.value) for record in records]
    return messages


def violations(history: History) -> list[str]:
    results, events = defaultdict(list), defaultdict(list)
    for message in history.messages:
        if message.HasField("task_result"):
            results[message.task_id].append(message)
        events[message.task_id] += message.events.events
    writes = Counter(history.writes)
    found = [f"{task}: was never submitted" for task in sorted({*results, *writes} - history.expected.keys())]
    for task in history.expected:
        # A task that went back with the store runs again, so its journal forks and it may end twice. It still must
        # end, each time for a good reason, and write at most once.
        if _went_back(history, events[task]):
            outcomes = [[result] for result in results[task]] or [[]]
            faults = sorted({fault for it in outcomes for fault in _outcome_faults(history, task, it, writes[task])})
        else:
            faults = [*_outcome_faults(history, task, results[task], writes[task])]
            faults += _journal_faults(task, events[task], results[task])
        found += [f"{task}: {fault}" for fault in faults]
    return found


def tally(history: History) -> dict[str, Counter[str]]:
    """How tasks ended, and the events that show that the faults struck."""
    results = {it.task_id: it.task_result for it in history.messages if it.HasField("task_result")}
    kinds = {event.hash: event.kind for message in history.messages for event in message.events.events}
    copies = Counter(message.message_id for message in history.messages)
    troubles = Counter(kind for kind in kinds.values() if kind.startswith(("attempt_", "step_handed", "review_opened")))
    troubles["went_back"] = len({it.task_id for it in history.messages if _went_back(history, it.events.events)})
    return {
        "outcomes": Counter(result.error_code or result.state for result in results.values()),
        "troubles": troubles + Counter(repeated_message=copies.total() - len(copies)),
    }


def _went_back(history: History, events: Iterable[Event]) -> bool:
    return any(start <= event.at <= end for event in events for start, end in history.forgotten)


def _outcome_faults(history: History, task: str, results: list[AgentMessage], writes: int) -> Iterator[str]:
    if writes > 1:
        yield f"wrote {writes} times"
    if not results:
        yield "was lost"
        return
    if any(repeat != results[0] for repeat in results):
        yield "has two different outcomes"
    result = results[0].task_result
    if result.success:
        if json.loads(result.result_data) != history.expected[task]:
            yield f"has the wrong value {result.result_data.decode()}"
        if not writes:
            yield "succeeded without its write"
    elif not (task in history.cancelled if result.state == "cancelled" else result.error_code in _EXCUSES):
        yield f"ended {result.state} for no good reason: {result.error_message}"


def _journal_faults(task: str, events: list[Event], results: list[AgentMessage]) -> Iterator[str]:
    journal = {event.number: event for event in events}
    if any(event != journal[event.number] for event in events):
        yield "has two different events with one number"
    if sorted(journal) != list(range(1, len(journal) + 1)):
        yield "has a gap in its journal"
        return
    link, cancelled = b"", False
    for number, event in sorted(journal.items()):
        digest = sha256(event.salt + event.payload).digest()
        link = sha256(link + struct.pack(">Id", number, event.at) + digest + f"{event.kind}\0{task}".encode()).digest()
        if link != event.hash:
            yield f"has a broken chain at event {number}"
            return
        if cancelled and event.kind in _STARTS:
            yield f"has {event.kind} after its cancel"
        cancelled |= event.kind == "cancel_requested"
    endings = [event.hash for event in journal.values() if event.kind == "ended"]
    if results and endings != [results[0].task_result.journal_head]:
        yield "has a journal that does not end once, in its result"

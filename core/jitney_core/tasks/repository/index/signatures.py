"""Bit-sliced signatures: what a task has is hashed to a few of `SLOTS` bits, and each bit is stored for many tasks.

A filter then reads only the slices of its own bits. A task that passes it always has them all, and others may by
chance. Text is hashed by each run of one, two and three bytes, so any part of a word can be searched for.

Signatures are stored, so a change to the hashing needs a new name for the index's tables.
"""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from jitney_core.store.contract import encode
from jitney_core.tasks.repository.listing import TaskFilter, label_lines, searched_text
from jitney_core.tasks.status import Summary, TaskState

SLOTS = 4_096
ENDINGS = (TaskState.SUCCEEDED, TaskState.FAILED, TaskState.CANCELLED, TaskState.REFUSED, TaskState.ERASED)
"""Each has the slot of its place here to itself."""
_FIELD_SLOTS = range(16, 1_024)
_TEXT_SLOTS = range(1_024, SLOTS)

Slices = NDArray[np.uint8]
"""A row for each slot, with a bit for each task."""


def slices_of(tasks: Sequence[Summary | None]) -> Slices:
    bits = np.zeros((len(tasks), SLOTS), np.bool_)
    for signature, task in zip(bits, tasks, strict=True):
        if task and task.state in ENDINGS:
            fields = _fields(task.tenant, task.playbook, label_lines(task).split("\n")[1:-1])
            signature[[ENDINGS.index(task.state), *(slot for it in fields for slot in _field_slots(it))]] = True
            signature[_text_slots(searched_text(task))] = True
    return np.packbits(bits.T, axis=1, bitorder="little")


def terms_of(wanted: TaskFilter) -> list[list[int]]:
    """The slots of each thing that the filter asks for, its states aside."""
    labels = [line for label in wanted.labels for line in label.split("\n") if line]
    terms = [_field_slots(field) for field in _fields(wanted.tenant, wanted.playbook, labels)]
    return terms + [sorted(set(_text_slots(word.casefold()).tolist())) for word in wanted.words if word]


def digest_of(text: str) -> int:
    return int.from_bytes(blake2b(encode(text), digest_size=8).digest())


def _fields(tenant: str | None, playbook: str | None, labels: Sequence[str]) -> list[str]:
    named = [("tenant", tenant), ("playbook", playbook), *(("label", label) for label in labels)]
    return [f"{name} {value}" for name, value in named if value is not None]


def _field_slots(field: str) -> list[int]:
    return [_FIELD_SLOTS[half % len(_FIELD_SLOTS)] for half in divmod(digest_of(field), 1 << 32)]


def _text_slots(text: str) -> NDArray[np.uint64]:
    ones = np.frombuffer(encode(text), np.uint8).astype(np.uint64)
    twos = ones[:-1] << 8 | ones[1:]
    runs = np.concatenate([ones, twos, twos[:-1] << 8 | ones[2:]]) * np.uint64(0x9E3779B97F4A7C15)
    slots: NDArray[np.uint64] = (runs >> 32) % len(_TEXT_SLOTS) + _TEXT_SLOTS.start
    return slots

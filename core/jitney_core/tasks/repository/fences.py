"""How a service learns that a step has been cancelled or superseded.

The supervisor writes a task's fence in the same commit as the event that revokes an attempt. A service that commits
its own write on condition that the fence is unchanged can therefore never act for an attempt that was revoked first.
"""

from typing import Protocol

from msgspec import Struct, field


class Fence(Struct, omit_defaults=True):
    revoked: dict[str, int] = field(default_factory=dict)
    """For each step, the latest attempt that may no longer act."""


class FencedCaller(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def step(self) -> str: ...
    @property
    def attempt(self) -> int: ...

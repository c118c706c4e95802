"""The diamond, once for each system that is measured: five steps, 1 → 3 → 1, each passing on 200 bytes of JSON.

A contender is an async context manager that starts its system, and gives a function that takes one parcel through the
diamond. Its working folder is empty, and DIAMOND_SERVER holds the address of its server. Every contender does its
steps' work with the functions here.
"""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

Parcel = dict[str, Any]
RunTask = Callable[[Parcel], Awaitable[Parcel]]
Contender = Callable[[], AbstractAsyncContextManager[RunTask]]

BRANCHES = ("b", "c", "d")


def tune_like_jitney() -> None:
    """Jitney makes the cycle collector run less often, so the peers' processes get the same."""
    gc.set_threshold(50_000)


def parcel(number: int, step_seconds: float = 0) -> Parcel:
    return {"number": number, "trail": "", "seconds": step_seconds, "padding": "x" * 145}


async def slowly(result: Parcel) -> Parcel:
    """A step's value, after as long as the parcel asks each step to take."""
    if result["seconds"]:
        await asyncio.sleep(result["seconds"])
    return result


def stamp(name: str, given: Parcel) -> Parcel:
    """The work of the first step, "a", and of each branch."""
    return {**given, "trail": given["trail"] + name}


def join(branches: list[Parcel]) -> Parcel:
    """The work of the last step. Its value depends on every branch, so a mix-up between tasks shows."""
    number = sum(branch["number"] for branch in branches)
    return {**branches[0], "number": number, "trail": "+".join(branch["trail"] for branch in branches)}


def expected(number: int, step_seconds: float = 0) -> Parcel:
    return {**parcel(3 * number, step_seconds), "trail": "ab+ac+ad"}

"""The workloads, once for each system that is measured. Each step or call passes on a parcel: 200 bytes of JSON.

diamond: five steps, 1 → 3 → 1.
refund: an agent that makes two reads and then a write.

A contender is an async context manager that starts its system, and gives a function that takes one parcel through a
workload. Its working folder is empty, and BENCHMARK_SERVER holds the address of its server. Every contender does its
steps' work with the functions here.
"""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

Parcel = dict[str, Any]
RunTask = Callable[[Parcel], Awaitable[Parcel]]
Contender = Callable[[str], AbstractAsyncContextManager[RunTask]]

WORKLOADS = ("diamond", "refund")
BRANCHES = ("b", "c", "d")
REFUND_CALLS = ("o", "p", "r")
"""Find the order, find its payment, and refund it."""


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
    """The work of the first step, "a", of each branch, and of each call of a refund."""
    return {**given, "trail": given["trail"] + name}


def join(branches: list[Parcel]) -> Parcel:
    """The work of the last step. Its value depends on every branch, so a mix-up between tasks shows."""
    number = sum(branch["number"] for branch in branches)
    return {**branches[0], "number": number, "trail": "+".join(branch["trail"] for branch in branches)}


def expected(number: int, step_seconds: float = 0, workload: str = "diamond") -> Parcel:
    if workload == "refund":
        return {**parcel(number, step_seconds), "trail": "".join(REFUND_CALLS)}
    return {**parcel(3 * number, step_seconds), "trail": "ab+ac+ad"}


INSTRUCTIONS, QUESTION = "Check the orders.", "Has every order shipped?"


async def find_order(number: int) -> dict[str, object]:
    """Look an order up."""
    return {"order_id": f"A-{number}", "status": "shipped", "total": number * 3}

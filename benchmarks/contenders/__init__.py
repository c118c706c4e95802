"""The diamond, once for each system that is measured: five steps, 1 → 3 → 1, each passing on 200 bytes of JSON.

A contender is an async context manager that starts its system as children of this process, and gives a function that
takes one parcel through the diamond. Every contender does its steps' work with the functions here.
"""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

Parcel = dict[str, Any]
RunTask = Callable[[Parcel], Awaitable[Parcel]]
Contender = Callable[[], AbstractAsyncContextManager[RunTask]]

BRANCHES = ("b", "c", "d")


def parcel(number: int) -> Parcel:
    return {"number": number, "trail": "", "padding": "x" * 160}


def stamp(name: str, given: Parcel) -> Parcel:
    """The work of the first step, "a", and of each branch."""
    return {**given, "trail": given["trail"] + name}


def join(branches: list[Parcel]) -> Parcel:
    """The work of the last step. Its value depends on every branch, so a mix-up between tasks shows."""
    number = sum(branch["number"] for branch in branches)
    return {**branches[0], "number": number, "trail": "+".join(branch["trail"] for branch in branches)}


def expected(number: int) -> Parcel:
    return {**parcel(3 * number), "trail": "ab+ac+ad"}

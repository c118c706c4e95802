"""The marks of a run, and how they compare with those of an earlier one."""

from collections.abc import Collection
from pathlib import Path
from statistics import fmean, median

import msgspec
from msgspec import Struct

from jitney_core.errors import InputError
from jitney_core.values.files import read_text, writing_to

_SLOWER = 2
_NOISE_SECONDS = 1.0
"""Time varies with the machine, so only a median that doubles, and grows by this much, is a regression."""


class Mark(Struct):
    passed: bool
    rounds: int
    """Model calls."""
    tokens: int
    seconds: float
    fault: str = ""


Marks = dict[str, Mark]


class Totals(Struct):
    cases: int
    success: float
    rounds: float
    tokens: float
    seconds: float

    @staticmethod
    def of(marks: Collection[Mark]) -> "Totals":
        return Totals(
            len(marks),
            fmean(mark.passed for mark in marks),
            fmean(mark.rounds for mark in marks),
            fmean(mark.tokens for mark in marks),
            median(mark.seconds for mark in marks),
        )


class _File(Struct):
    cases: Marks


def read_baseline(path: Path) -> Marks:
    try:
        return msgspec.json.decode(read_text(path), type=_File).cases
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not a baseline: {error}. Remove it, and make one with --save.") from None


def write_baseline(path: Path, marks: Marks) -> None:
    with writing_to(path):
        path.write_bytes(msgspec.json.format(msgspec.json.encode(_File(marks))) + b"\n")


def regressions(marks: Marks, baseline: Marks, tolerance: float) -> list[str]:
    """A case that fails is one, unless it failed before. Cost is compared over the cases that passed both times."""
    found = [
        f"{name}: {mark.fault}"
        for name, mark in marks.items()
        if not mark.passed and (name not in baseline or baseline[name].passed)
    ]
    if both := [name for name, mark in marks.items() if mark.passed and name in baseline and baseline[name].passed]:
        now, before = (Totals.of([side[name] for name in both]) for side in (marks, baseline))
        for what, new, old in (("Rounds", now.rounds, before.rounds), ("Tokens", now.tokens, before.tokens)):
            if new > old * (1 + tolerance / 100):
                found.append(f"{what} rose from {old:,.1f} to {new:,.1f} a task.")
        if now.seconds > max(before.seconds * _SLOWER, before.seconds + _NOISE_SECONDS):
            found.append(f"The median time rose from {before.seconds:.2f} s to {now.seconds:.2f} s.")
    return found

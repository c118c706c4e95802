"""A private SQLite table of every listed task, so that a filter, a search or a chart need not read them all.

It is derived from the store, and is gone when the process ends. One thread does all its work.
"""

import asyncio
import math
import re
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import Struct, field

from jitney_core.tasks.repository.listing import TaskFilter, folded, label_lines, searched_text
from jitney_core.tasks.repository.reading import Arrival
from jitney_core.tasks.status import Summary

T = TypeVar("T")

BAND = 1.05
"""A task's duration is kept as a power of this, so that percentiles come from a histogram."""

_SAMPLE = 500
_SCHEMA = """
PRAGMA page_size = 32768;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE tasks (
    admitted_at REAL, id TEXT UNIQUE, state TEXT, tenant TEXT, playbook TEXT, ended_at REAL, band INTEGER,
    labels TEXT, words TEXT, PRIMARY KEY (admitted_at, id)
) WITHOUT ROWID;
CREATE INDEX by_state ON tasks (state, tenant);
CREATE INDEX by_ending ON tasks (ended_at, tenant, state, band);
"""


class Tallies(Struct):
    """Intervals are numbered from the start of the period."""

    states: dict[str, int]
    admitted: dict[int, int]
    ended: list[tuple[int, str, int, int]] = field(default_factory=list)
    """Interval, state, band of duration, and how many."""


class SqliteIndex:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "jitney-index")
        self._database = sqlite3.connect("", check_same_thread=False)  # Unnamed: it spills to a file that nobody sees.
        self._database.executescript(_SCHEMA)

    async def close(self) -> None:
        await self._run(self._database.close)
        self._thread.shutdown()

    async def update(self, summaries: Sequence[Summary], gone: Sequence[str] = ()) -> None:
        def write() -> None:
            with self._database as database:
                database.executemany("DELETE FROM tasks WHERE id = ?", [(id,) for id in gone])
                database.executemany("REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", map(_row, summaries))

        await self._run(write)

    async def matches(self, wanted: TaskFilter, limit: int, before: Arrival | None) -> list[Arrival]:
        """The time of admission and the id of each match, newest first."""
        # The plus signs keep SQLite walking in order of admission. Through an index it would have to sort.
        tests: list[tuple[str, Sequence[object]]] = [("(admitted_at, id) < (?, ?)", before or (math.inf, ""))]
        if wanted.states:
            tests.append((f"+state IN ({', '.join('?' * len(wanted.states))})", wanted.states))
        if wanted.tenant is not None:
            tests.append(("+tenant = ?", [wanted.tenant]))
        if wanted.playbook is not None:
            tests.append(("playbook = ?", [wanted.playbook]))
        tests += [("instr(labels, ?)", [f"\n{label}\n"]) for label in wanted.labels]
        tests += [("words GLOB ?", [pattern]) for pattern in await self._rarest_first(wanted.words)]
        where = " AND ".join(test for test, _ in tests)
        statement = f"SELECT admitted_at, id FROM tasks WHERE {where} ORDER BY admitted_at DESC, id DESC LIMIT ?"
        return await self._select(statement, [*(value for _, values in tests for value in values), limit])

    async def ended_before(self, at: float) -> list[str]:
        return [id for (id,) in await self._select("SELECT id FROM tasks WHERE ended_at < ?", [at])]

    async def tallies(self, tenant: str | None, start: float, interval_seconds: float) -> Tallies:
        given = {"tenant": tenant, "start": start, "interval": interval_seconds}
        mine = "(:tenant IS NULL OR tenant = :tenant)"
        states = f"SELECT state, count(*) FROM tasks WHERE {mine} GROUP BY 1"
        admitted = f"""SELECT CAST((admitted_at - :start) / :interval AS INTEGER), count(*)
            FROM tasks WHERE admitted_at >= :start AND {mine} GROUP BY 1"""
        ended = f"""SELECT CAST((ended_at - :start) / :interval AS INTEGER), state, band, count(*)
            FROM tasks WHERE ended_at >= :start AND {mine} GROUP BY 1, 2, 3"""
        rows = [await self._select(statement, given) for statement in (states, admitted, ended)]
        return Tallies(dict(rows[0]), dict(rows[1]), rows[2])

    async def _rarest_first(self, words: Sequence[str]) -> list[str]:
        """A row is dropped at the first word that it lacks, so common words must not each cost a pass."""
        patterns = [_holding(word) for word in sorted(words, key=len, reverse=True)]
        if len(patterns) < 2:
            return patterns
        sample = f"SELECT words FROM tasks ORDER BY admitted_at DESC LIMIT {_SAMPLE}"
        counting = ", ".join(["total(words GLOB ?)"] * len(patterns))
        [counts] = await self._select(f"SELECT {counting} FROM ({sample})", patterns)
        return sorted(patterns, key=dict(zip(patterns, counts, strict=True)).__getitem__)

    async def _select(self, statement: str, values: Sequence[object] | dict[str, Any]) -> list[Any]:
        return await self._run(lambda: self._database.execute(statement, values).fetchall())

    async def _run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def _holding(word: str) -> str:
    """A GLOB pattern, since SQLite matches those twice as fast as it runs `instr`."""
    return "*" + re.sub(r"[*?[]", r"[\g<0>]", folded(word)) + "*"


def _row(task: Summary) -> tuple[object, ...]:
    assert task.admitted_at is not None
    labels, words = label_lines(task), searched_text(task)
    band = None if task.ended_at is None else round(math.log(max(task.ended_at - task.admitted_at, 0.001), BAND))
    return task.admitted_at, task.id, task.state, task.tenant, task.playbook, task.ended_at, band, labels, words

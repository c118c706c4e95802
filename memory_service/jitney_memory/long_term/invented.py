"""The sources that a tenant's models have invented. One bounded row holds them all.

A name may repeat what a user said, so each entry belongs to the user whose task cited it. Other users are affected only
by an entry that has no user, or by a name that several users' tasks have cited, and which is thus nobody's secret.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct, field

from jitney_core.errors import InputError
from jitney_core.process import clock
from jitney_core.services.citations import InventedSource, folded, is_listable, tidy
from jitney_core.store import Store, Table
from jitney_memory.long_term.archive import Archive
from jitney_memory.long_term.edit import Edit
from jitney_memory.long_term.records import SHARD, digest

Outcome = TypeVar("Outcome")

INVENTED = Table(SHARD, "invented-sources")
"""A list of `Entry`, by the digest of the tenant."""

OFTEN = 3
"""This many tasks of one user, or the tasks of this many users."""
LAPSE_SECONDS = 30 * 86_400
"""What was learned from models and reviewers may be a mistake, so it does not hold for good."""
MOST_BY_OPERATORS = 200
MOST_LEARNED = 1_000
MOST_PER_USER = 100


class Entry(Struct, omit_defaults=True):
    name: str
    at: float
    user: str = ""
    failures: int = 0
    forbidden: Literal["", "operator", "rejected", "frequent"] = ""
    tasks: list[str] = field(default_factory=list)
    """Digests of the latest tasks to be counted, so that a repeated request or a retry counts once."""


class InventedList:
    """One tenant's entries."""

    def __init__(self, row: bytes | None) -> None:
        self._now = clock.now()
        self._entries = {
            (entry.user, folded(entry.name)): entry
            for entry in (_decode(row) if row else ())
            if entry.forbidden == "operator" or entry.at > self._now - LAPSE_SECONDS
        }

    def shown(self, user: str | None) -> list[InventedSource]:
        """What concerns a user, or with None, everything. The most often cited come first."""
        entries = [it for it in self._entries.values() if user is None or it.user in ("", user)]
        if common := self._common():
            entries = [it for it in entries if it.user or it.forbidden or folded(it.name) not in common]
            entries += [it for name, it in common.items() if not self._entries.get(("", name), _NONE).forbidden]
        return [
            InventedSource(it.name, it.user, it.failures, it.forbidden, datetime.fromtimestamp(it.at, UTC))
            for it in sorted(entries, key=lambda it: (-it.failures, -it.at, it.name))
        ]

    def count(self, names: Iterable[str], user: str, task: str) -> None:
        for name in filter(is_listable, names):
            entry = self._entry(name, user)
            if task not in entry.tasks:
                entry.failures, entry.tasks = entry.failures + 1, [*entry.tasks[-OFTEN:], task]
                # A refusal does not renew an entry, so that a person is asked again in the end.
                entry.at = entry.at if entry.forbidden else self._now
                entry.forbidden = entry.forbidden or ("frequent" if entry.failures >= OFTEN else "")

    def judge(self, names: Iterable[str], user: str, *, accepted: bool) -> None:
        for name in filter(is_listable, names):
            if (entry := self._entry(name, user)).forbidden == "operator":
                continue
            entry.forbidden, entry.at = "rejected", self._now
            if accepted:
                del self._entries[user, folded(name)]

    def forbid(self, name: str, user: str) -> None:
        entry = self._entry(name, user)
        entry.forbidden, entry.at = "operator", self._now
        if sum(it.forbidden == "operator" for it in self._entries.values()) > MOST_BY_OPERATORS:
            raise InputError(f"Operators may forbid {MOST_BY_OPERATORS} sources for a tenant. Allow one first.")

    def remove(self, goes: Callable[[Entry], bool]) -> int:
        before = len(self._entries)
        self._entries = {key: entry for key, entry in self._entries.items() if not goes(entry)}
        return before - len(self._entries)

    def encode(self) -> bytes | None:
        """Past a bound, what is only being counted goes first, and then the oldest. No operator's entry goes."""
        by_user = defaultdict[str, list[Entry]](list)
        for entry in sorted(self._entries.values(), key=_worth, reverse=True):
            if entry.forbidden != "operator":
                by_user[entry.user].append(entry)
        learned = sorted((it for own in by_user.values() for it in own[:MOST_PER_USER]), key=_worth, reverse=True)
        kept = [it for it in self._entries.values() if it.forbidden == "operator"] + learned[:MOST_LEARNED]
        return msgspec.json.encode(sorted(kept, key=lambda it: (it.user, it.name))) if kept else None

    def _entry(self, name: str, user: str) -> Entry:
        return self._entries.setdefault((user, folded(name)), Entry(tidy(name), self._now, user))

    def _common(self) -> dict[str, Entry]:
        """They are derived and never stored, so that erasing a user leaves nothing of that user's behind."""
        by_name = defaultdict[str, list[Entry]](list)
        for (_, name), entry in self._entries.items():
            if entry.failures:
                by_name[name].append(entry)
        return {
            name: Entry(same[0].name, max(it.at for it in same), "", sum(it.failures for it in same), "frequent")
            for name, same in by_name.items()
            if len(same) >= OFTEN
        }


class InventedLists:
    def __init__(self, store: Store, archive: Archive) -> None:
        self._store = store
        self._archive = archive

    async def read(self, tenant: str) -> InventedList:
        return InventedList(*await self._store.get([(INVENTED, digest(tenant))]))

    async def change(
        self, tenant: str, change: Callable[[InventedList], Outcome], check: Callable[[], Awaitable[None]] | None = None
    ) -> Outcome:
        """`check` is as for `Archive.remember`."""

        async def plan(edit: Edit) -> Outcome:
            if check:
                await check()
            [row] = await edit.get([(INVENTED, digest(tenant))])
            outcome = change(invented := InventedList(row))
            if (changed := invented.encode()) != row:
                await edit.replace(INVENTED, digest(tenant), changed)
            return outcome

        return await self._archive.write(plan)

    async def remove(self, tenant: str, goes: Callable[[Entry], bool]) -> int:
        """It writes nothing unless an entry goes, since it follows every write of a memory that has a source."""
        if not (await self.read(tenant)).remove(goes):
            return 0
        return await self.change(tenant, lambda invented: invented.remove(goes))

    async def erase(self, tenant: str, user: str | None) -> int:
        """Remove a user's entries, or with None, the whole tenant's. Those that have lapsed go too."""
        return await self.change(tenant, lambda invented: invented.remove(lambda entry: user in (None, entry.user)))


def _worth(entry: Entry) -> tuple[bool, float]:
    return bool(entry.forbidden), entry.at


_NONE = Entry("", 0)
_decode: Callable[[bytes], Sequence[Entry]] = msgspec.json.Decoder(list[Entry]).decode

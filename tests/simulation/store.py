"""The store's contract, in memory, over a link that can fail."""

import asyncio

from jitney_core.errors import Unreachable
from jitney_core.store.contract import encode


class Database:
    def __init__(self, weather):
        self.weather = weather
        self.down_until = 0.0
        self.tables = {}
        self.watch = lambda change, process: None
        """Told of each change that is going ahead, just before it does."""

    def row(self, table, key):
        return self.tables.get(table, {}).get(key)

    def apply(self, change, process):
        if any(self.row(table, key) != value for table, key, value in change.expected):
            return False
        self.watch(change, process)
        for table in change.dropped:
            self.tables.pop(table, None)
        for table, key, value in change.rows:
            rows = self.tables.setdefault(table, {})
            if value is None:
                rows.pop(key, None)
            else:
                rows[key] = value
            if not rows:
                del self.tables[table]
        return True


def _matters(table, value):
    return table.name.startswith("ledger:") or (table.name.startswith("journal:") and value is not None)


class MemoryStore:
    def __init__(self, database, link):
        self.link = link
        self._database = database

    async def get(self, keys):
        await self._travel()
        return [self._database.row(table, key) for table, key in keys]

    async def rows(self, tables):
        await self._travel()
        return [dict(self._database.tables.get(table, {})) for table in tables]

    async def scan(self, table, *, after=None, limit, reverse=False):
        assert table.ordered
        await self._travel()
        rows = sorted(self._database.tables.get(table, {}).items(), key=lambda row: encode(row[0]), reverse=reverse)
        if after is not None:
            edge = encode(after)
            rows = [row for row in rows if (encode(row[0]) < edge if reverse else encode(row[0]) > edge)]
        return rows[:limit]

    async def count(self, table):
        await self._travel()
        return len(self._database.tables.get(table, {}))

    async def copies(self):
        return 0

    async def evictions(self):
        return {}

    async def probe(self):
        await self._travel()

    async def raise_format(self):
        pass

    async def commit(self, *changes):
        link, applied = self.link, []
        matters = any(_matters(table, value) for it in changes for table, _, value in it.rows)
        await link.reach("before commit", matters)
        await self._travel(one_way=True)
        for change in changes:
            if applied:
                await link.reach("during commit", matters)
            applied.append(self._database.apply(change, link.process))
            if link.weather.strikes("lost_answer"):
                raise Unreachable("The store did not answer.")
        await link.reach("after commit", matters)
        if link.deaf:
            await self._time_out()
        await asyncio.sleep(link.weather.delay())
        return applied

    async def close(self):
        pass

    async def _travel(self, *, one_way=False):
        await asyncio.sleep(self.link.weather.delay())
        if self.link.down or (self.link.deaf and not one_way):
            await self._time_out()

    async def _time_out(self):
        await asyncio.sleep(0.3)
        raise Unreachable("The store did not answer.")

"""The store's operations as Lua calls, each within one shard and so atomic, on a cluster too.

A table is a hash. An ordered table also has a sorted set of its keys, all with score 0, which Redis sorts by bytes.
Scripts are sent whole: they are short, and a server that has just restarted or been promoted needs no priming.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from jitney_core.store.contract import Change, Table, decode, encode

Call = list[bytes]
"""The arguments of EVAL, or `HGET` and its own."""
HGET = b"HGET"

# ARGV: a count of expectations, (key, field, exists, value) for each, then any (command, key, count, arguments...).
_RUN = b"""
local at = 2
for _ = 1, tonumber(ARGV[1]) do
  local wanted = ARGV[at + 2] == '1' and ARGV[at + 3]
  if redis.call('HGET', KEYS[tonumber(ARGV[at])], ARGV[at + 1]) ~= wanted then return false end
  at = at + 4
end
local replies = {}
while at <= #ARGV do
  local last = at + 2 + tonumber(ARGV[at + 2])
  replies[#replies + 1] = redis.call(ARGV[at], KEYS[tonumber(ARGV[at + 1])], unpack(ARGV, at + 3, last))
  at = last + 1
end
return replies
"""
# Copying much through Lua would hold up the whole server. So past 4 MiB, a large value's place holds only its length.
_ROWS = b"""
local tables, room = {}, 4194304
for i, key in ipairs(KEYS) do
  local flat = {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    local value = redis.call('HSTRLEN', key, field)
    if value <= room or value <= 32768 then
      room = room - value
      value = redis.call('HGET', key, field)
    end
    flat[#flat + 1] = field
    flat[#flat + 1] = value
  end
  tables[i] = flat
end
return tables
"""
# The reply is nil if some keys are not in the sorted set, since they were written as rows of an unordered table.
_SCAN = b"""
if redis.call('ZCARD', KEYS[2]) < redis.call('HLEN', KEYS[1]) then return false end
local rows = {}
for i, key in ipairs(redis.call(ARGV[1], KEYS[2], ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4])) do
  rows[i] = {key, redis.call('HGET', KEYS[1], key)}
end
return rows
"""
_ORDER = b"""
local page = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 200)
for i = 1, #page[2], 2 do redis.call('ZADD', KEYS[2], 0, page[2][i]) end
return page[1]
"""
_SIZES = b"""
local page = redis.call('HSCAN', KEYS[1], ARGV[1], 'COUNT', 50)
for i = 2, #page[2], 2 do page[2][i] = #page[2][i] end
return page
"""
# Lua unpacks at most 8,000 values. An even number keeps pairs together.
_ARGUMENTS_PER_COMMAND = 2_000


class _Program:
    """The keys and arguments of one run of `_RUN`."""

    def __init__(self, expected: Sequence[tuple[bytes, str, bytes | None]] = ()) -> None:
        self._keys: dict[bytes, bytes] = {}
        self._arguments = [b"%d" % len(expected)]
        for key, field, value in expected:
            self._arguments += (self._number(key), encode(field), b"0" if value is None else b"1", value or b"")

    def add(self, command: bytes, key: bytes, arguments: Sequence[bytes] = ()) -> None:
        self._arguments += (command, self._number(key), b"%d" % len(arguments), *arguments)

    def add_in_parts(self, command: bytes, key: bytes, arguments: Sequence[bytes]) -> None:
        for start in range(0, len(arguments), _ARGUMENTS_PER_COMMAND):
            self.add(command, key, arguments[start : start + _ARGUMENTS_PER_COMMAND])

    def call(self) -> Call:
        return [_RUN, b"%d" % len(self._keys), *self._keys, *self._arguments]

    def _number(self, key: bytes) -> bytes:
        return self._keys.setdefault(key, b"%d" % (len(self._keys) + 1))


class Scripts:
    """Builds the arguments of EVAL for one namespace."""

    def __init__(self, namespace: str) -> None:
        self._namespace = namespace

    def get(self, keys: Iterable[tuple[Table, str]]) -> Call:
        """Its reply is a value or nil for each key."""
        program = _Program()
        for table, key in keys:
            program.add(b"HGET", self._key(table), [encode(key)])
        return program.call()

    def get_large(self, table: Table, key: str) -> Call:
        """Its reply is the value or nil."""
        return [HGET, self._key(table), encode(key)]

    def rows(self, tables: Sequence[Table]) -> Call:
        """Its reply is, for each table, keys and values in turn. A large value may be given as its length."""
        return [_ROWS, b"%d" % len(tables), *map(self._key, tables)]

    def count(self, table: Table) -> Call:
        """Its reply is a list of one number."""
        program = _Program()
        program.add(b"HLEN", self._key(table))
        return program.call()

    def scan(self, table: Table, after: str | None, limit: int, reverse: bool) -> Call:
        """Its reply is a list of [key, value], or nil if the table needs `order` first."""
        command, first, last = (b"ZREVRANGEBYLEX", b"+", b"-") if reverse else (b"ZRANGEBYLEX", b"-", b"+")
        start = first if after is None else b"(" + encode(after)
        return [_SCAN, b"2", self._key(table), self._key(table, "order"), command, start, last, b"%d" % limit]

    def order(self, table: Table, cursor: bytes) -> Call:
        """Add some of a table's keys to its sorted set. Its reply is the next cursor, which is 0 at the end."""
        return [_ORDER, b"2", self._key(table), self._key(table, "order"), cursor]

    def sizes(self, table: Table, cursor: bytes) -> Call:
        """Its reply is the next cursor, and some keys and the lengths of their values in turn."""
        return [_SIZES, b"1", self._key(table), cursor]

    def pattern(self) -> str:
        return f"{self._namespace}:{{*"

    def table_at(self, key: bytes) -> Table | None:
        """For a key that matches `pattern`. None if it is a sorted set."""
        shard, _, rest = decode(key).removeprefix(f"{self._namespace}:{{").partition("}:")
        kind, _, name = rest.partition(":")
        return Table(shard, name) if kind == "rows" else None

    def commit(self, change: Change) -> Call:
        """Its reply is nil if an expectation was wrong."""
        program = _Program([(self._key(table), key, value) for table, key, value in change.expected])
        for table in change.dropped:
            program.add(b"UNLINK", self._key(table))
            if table.ordered:
                program.add(b"UNLINK", self._key(table, "order"))
        # Only the last write to a row counts, which lets each table take one command for all its rows.
        final: dict[Table, dict[bytes, bytes | None]] = {}
        for table, key, value in change.rows:
            final.setdefault(table, {})[encode(key)] = value
        for table, rows in final.items():
            self._write(program, table, rows)
        return program.call()

    def _write(self, program: _Program, table: Table, rows: dict[bytes, bytes | None]) -> None:
        written = [(key, value) for key, value in rows.items() if value is not None]
        deleted = [key for key, value in rows.items() if value is None]
        values = self._key(table)
        program.add_in_parts(b"HSET", values, list(chain.from_iterable(written)))
        program.add_in_parts(b"HDEL", values, deleted)
        if table.ordered:
            order = self._key(table, "order")
            program.add_in_parts(b"ZADD", order, [part for key, _ in written for part in (b"0", key)])
            program.add_in_parts(b"ZREM", order, deleted)

    def _key(self, table: Table, kind: str = "rows") -> bytes:
        assert table.shard, "Redis ignores an empty hash tag."
        return encode(f"{self._namespace}:{{{table.shard}}}:{kind}:{table.name}")


def touches_nothing(change: Change) -> bool:
    return not (change.expected or change.dropped or change.rows)

"""Tasks in every condition, on SQLite and on Redis, as `states/clinic-0.1.0.tar.gz` holds them.

That archive was made by running this file with the first release: `python clinic.py ARCHIVE REDIS_URL`, where the Redis
was empty. It is never made again.
"""

import asyncio
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import redis
from pydantic import SecretStr

from jitney import App, Context, Fail
from jitney.client.direct import open_back_ends
from jitney.operations.audit.exporting import Export
from jitney.roles import ROLES, run_roles
from jitney_core.settings import Settings

KEY = "a key of sixteen letters and more"
MARKER = "Ana-Lovelace"
NOTHING_EXPIRES = {f"{it}_seconds": 100 * 365 * 86_400 for it in ("deadline", "review", "pause", "retention", "grace")}

app = App("clinic")
paid = []
line_is_down = False


@app.tool(once="visit", needs_approval="amount > 100")
def refund(visit: str, amount: int) -> str:
    paid.append(visit)
    if line_is_down:
        raise ConnectionError
    return f"refunded {visit}"


@app.agent
async def cashier(ctx: Context, visit: str, amount: int = 1, fail: bool = False) -> str:
    receipt = await ctx.call(refund, visit=visit, amount=amount)
    if fail and __name__ == "__main__":
        raise Fail("The printer is jammed.")
    return receipt


@app.agent
async def archivist(name: str, pin: SecretStr, copies: int = 1) -> str:
    return name * copies


def settings_of(folder, store=None):
    url = f"sqlite:///{folder}"
    return Settings(bus=url, store=store or url, audit={"key": KEY}, backoff_seconds=0, **NOTHING_EXPIRES)


async def fill(folder, store=None):
    global line_is_down

    async def start(id, skills, until, user="ben", **parameters):
        task = await client.submit(skills=skills, parameters=parameters, task_id=id, tenant="acme", user=user)
        async for event in task.events():
            if event.kind == until:
                break
        return task

    settings, line_is_down = settings_of(folder, store), False
    async with run_roles(app, ROLES, settings, embedded=True) as crew, open_back_ends(settings) as back_ends:
        client = crew.client
        await start("succeeded", "cashier", "ended", visit="v1")
        await start("failed", "cashier", "ended", visit="v2", fail=True)
        await start("in-review", "cashier", "step_handed_back", visit="v3", amount=500)
        await start("secret", "archivist", "ended", "ana", name=MARKER, pin="40213377")
        await start("large", "archivist", "ended", "ana", name=MARKER * 30_000, pin="40213377", copies=2)
        await (await start("open", "nurse", "admitted")).pause()
        line_is_down = True
        await start("in-doubt", "cashier", "review_opened", visit="v4")
        await asyncio.sleep(2)
        await Export(folder / "export", *back_ends, settings).catch_up()
    for path in folder.glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")


def contents_of(server):
    readers = {b"string": server.get, b"hash": server.hgetall, b"zset": lambda key: server.zrange(key, 0, -1)}
    return {key: readers[server.type(key)](key) for key in server.scan_iter()}


def restore(server, contents):
    for key, value in contents.items():
        if isinstance(value, dict):
            server.hset(key, mapping=value)
        elif isinstance(value, list):
            server.zadd(key, dict.fromkeys(value, 0))
        else:
            server.set(key, value)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, tarfile.open(sys.argv[1], "x:gz") as archive:
        root = Path(name)
        asyncio.run(fill(root / "sqlite"))
        asyncio.run(fill(root / "redis", sys.argv[2]))
        (root / "redis" / "keys.msgpack").write_bytes(msgspec.msgpack.encode(contents_of(redis.from_url(sys.argv[2]))))
        for path in sorted(it for it in root.rglob("*") if it.suffix in (".db", ".msgpack", ".jsonl")):
            archive.add(path, path.relative_to(root), filter=lambda it: it.replace(uname="", gname="", deep=False))

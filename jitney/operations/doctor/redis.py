"""Whether Redis keeps what it acknowledges."""

from contextlib import AsyncExitStack
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import RedisError

from jitney.operations.doctor.check import Check
from jitney_core.store.redis_clients import connect

_WANTED = {
    "appendonly": ("yes", "a restart loses all that came after the last snapshot"),
    "appendfsync": ("always", "a power cut loses the latest commits, and a write could then be made twice"),
    "maxmemory-policy": ("noeviction", "Redis drops journals and ledgers when it is full"),
}


async def examine_redis(url: str) -> list[Check]:
    try:
        servers = await _configurations(url)
    except (RedisError, OSError) as error:
        wanted = ", ".join(f"{key} {value}" for key, (value, _) in _WANTED.items())
        finding = f"Its configuration cannot be read: {error}"
        return [Check("store durability", "warning", finding, f"See with its provider that it has {wanted}.")]
    checks = []
    for key, (wanted, loss) in _WANTED.items():
        if wrong := {str(server[key]) for server in servers if server.get(key, wanted) != wanted}:
            remedy = f"Put `{key} {wanted}` in redis.conf, and run: redis-cli config set {key} {wanted}"
            checks.append(Check(f"store {key}", "fault", f"It is {', '.join(sorted(wrong))}, so {loss}.", remedy))
    return checks or [Check("store durability", "ok", "It syncs each write, and evicts nothing.")]


async def _configurations(url: str) -> list[Any]:
    async with AsyncExitStack() as cleanup:
        client = await connect(url, cleanup)
        if isinstance(client, RedisCluster):
            return [await client.config_get(*_WANTED, target_nodes=node) for node in client.get_primaries()]
        return [await client.config_get(*_WANTED)]

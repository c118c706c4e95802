"""Whether a Redis keeps what it acknowledges, by its own account."""

from contextlib import suppress
from typing import Any, NamedTuple

from redis.asyncio import RedisCluster
from redis.exceptions import ResponseError

from jitney_core.store.redis_clients import Client


class Wanted(NamedTuple):
    value: str
    otherwise: str


WANTED = {
    "appendonly": Wanted("yes", "a restart loses all that came after the last snapshot"),
    "appendfsync": Wanted("always", "a power cut loses the latest commits"),
    "no-appendfsync-on-rewrite": Wanted("no", "a power cut during a rewrite of its log loses the latest commits"),
    "maxmemory-policy": Wanted("noeviction", "Redis evicts journals and ledgers when it is full"),
}


class Durability(NamedTuple):
    wrong: dict[str, str]
    """The settings that some server has wrong, each with its value there."""
    hidden: list[str]
    """The settings that some server does not show."""


async def durability_of(client: Client) -> Durability:
    servers = [await _settings(client, target) for target in _primaries(client)]
    wrong = {key: it[key] for key, (wanted, _) in WANTED.items() for it in servers if it.get(key, wanted) != wanted}
    return Durability(wrong, [key for key in WANTED if any(key not in server for server in servers)])


async def evictions_of(client: Client) -> dict[str, int]:
    """By the id of each server's run, since a restart sets its count to 0."""
    servers = [await _info(client, target, "server", "stats") for target in _primaries(client)]
    return {str(it.get("run_id", "")): int(it["evicted_keys"]) for it in servers if "evicted_keys" in it}


def _primaries(client: Client) -> list[dict[str, Any]]:
    """For each, the options that send a command to it."""
    return [{"target_nodes": node} for node in client.get_primaries()] if isinstance(client, RedisCluster) else [{}]


async def _settings(client: Client, target: dict[str, Any]) -> dict[str, str]:
    """Hosted services often forbid CONFIG. INFO shows two of the settings."""
    info, settings = await _info(client, target, "persistence", "memory"), {}
    if "aof_enabled" in info:
        settings["appendonly"] = "yes" if info["aof_enabled"] else "no"
    if "maxmemory_policy" in info:
        settings["maxmemory-policy"] = info["maxmemory_policy"]
    with suppress(ResponseError):
        settings |= {str(key): str(it) for key, it in (await client.config_get(*WANTED, **target)).items()}
    return settings


async def _info(client: Client, target: dict[str, Any], *sections: str) -> dict[str, Any]:
    with suppress(ResponseError):  # An access list may forbid INFO.
        return dict(await client.info(*sections, **target))
    return {}

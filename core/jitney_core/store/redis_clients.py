"""The client for a Redis URL: one server, a cluster, or the master that sentinels name.

No client retries. A commit that was sent again after its answer was lost would find its own writes, and report that
its expectations had failed.
"""

import re
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ResponseError

Client = Redis | RedisCluster

_URL = re.compile(
    r"(?P<scheme>[a-z+]+)://(?:(?P<user>[^:@]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/?]+)(?P<path>[^?]*)(?P<query>.*)"
)
_SENTINEL_SECONDS = 1


async def connect(url: str, cleanup: AsyncExitStack) -> Client:
    """Raises ValueError or TypeError for a URL that is wrong. `cleanup` closes whatever was opened."""
    parts = _URL.fullmatch(url)
    if parts is None:
        raise ValueError("it names no host")
    scheme, path = parts["scheme"], parts["path"].strip("/")
    addresses = [_address(host, 26379 if scheme == "redis+sentinel" else 6379) for host in parts["hosts"].split(",")]
    options = _options(parts)

    if scheme == "redis+sentinel":
        master, _, database = path.partition("/")
        if not master:
            raise ValueError("it names no master")
        return _sentinel_client(addresses, unquote(master), {"db": _database(database), **options}, cleanup)

    options = {"db": _database(path), "ssl": scheme == "rediss", **options}
    if scheme != "redis+cluster":
        if len(addresses) > 1:
            raise ValueError("only a cluster or sentinels have several hosts")
        # The store limits the time of each batch. The client's own limit would add a task to every send.
        unlimited: dict[str, Any] = {} if "socket_timeout=" in (parts["query"] or "") else {"socket_timeout": None}
        server = Redis(host=addresses[0][0], port=addresses[0][1], **options | unlimited)
        cleanup.push_async_callback(server.aclose)
        if not await _is_cluster_node(server):
            return server
        await server.aclose()
    if options.pop("db"):
        raise ValueError("a cluster has only database 0")
    cluster = RedisCluster(startup_nodes=[ClusterNode(host, port) for host, port in addresses], **options)
    cleanup.push_async_callback(cluster.aclose)
    return await cluster.initialize()


def _options(parts: re.Match[str]) -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_connect_timeout": 2,
        "socket_timeout": 5,
        "username": unquote(parts["user"] or "") or None,
        "password": unquote(parts["password"] or "") or None,
        **parse_url(f"redis://{parts['query']}"),
        "retry": Retry(NoBackoff(), 0),
        "decode_responses": False,
    }


def _address(host: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{host.strip()}")
    if not parts.hostname:
        raise ValueError("one of its hosts is empty")
    return parts.hostname, parts.port or default_port


def _database(text: str) -> int:
    if text and not text.isdecimal():
        raise ValueError(f"the database must be a number, not {text!r}")
    return int(text or 0)


def _sentinel_client(
    addresses: list[tuple[str, int]], master: str, options: dict[str, Any], cleanup: AsyncExitStack
) -> Redis:
    # Sentinels are asked in turn, so a silent one must leave time for the next.
    asking = {
        "password": options.pop("sentinel_password", None),
        "protocol": 2,
        "socket_connect_timeout": _SENTINEL_SECONDS,
        "socket_timeout": _SENTINEL_SECONDS,
        **{name: value for name, value in options.items() if name.startswith("ssl")},
    }
    sentinels = Sentinel(addresses, sentinel_kwargs=asking, **options)
    client: Redis = sentinels.master_for(master)
    for opened in (*sentinels.sentinels, client):
        cleanup.push_async_callback(opened.aclose)
    return client


async def _is_cluster_node(server: Redis) -> bool:
    with suppress(ResponseError):  # An access list may forbid INFO.
        return bool((await server.info("cluster")).get("cluster_enabled"))
    return False

"""Whether Redis keeps what it acknowledges."""

from contextlib import AsyncExitStack

from redis.exceptions import RedisError

from jitney.operations.doctor.check import Check
from jitney_core.store.redis_clients import connect
from jitney_core.store.redis_durability import WANTED, Durability, durability_of


async def examine_redis(url: str) -> list[Check]:
    try:
        async with AsyncExitStack() as cleanup:
            durability = await durability_of(await connect(url, cleanup))
    except (RedisError, OSError):
        durability = Durability({}, list(WANTED))
    checks = []
    for key, value in durability.wrong.items():
        wanted, otherwise = WANTED[key]
        remedy = f"Put `{key} {wanted}` in redis.conf, and run: redis-cli config set {key} {wanted}"
        checks.append(Check(f"store {key}", "fault", f"It is {value}, so {otherwise}.", remedy))
    if hidden := ", ".join(f"{key} {WANTED[key].value}" for key in durability.hidden):
        finding = "Some of its configuration cannot be read."
        checks.append(Check("store durability", "warning", finding, f"See with its provider that it has {hidden}."))
    return checks or [Check("store durability", "ok", "It syncs each write, and evicts nothing.")]

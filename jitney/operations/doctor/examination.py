"""The checks, in the order that a fault in one would explain the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from jitney.client.direct import DirectTransport
from jitney.client.direct.peers import ROLE_LOSSES
from jitney.operations.doctor.check import Check
from jitney.operations.doctor.descriptions import examine_descriptions
from jitney_core.bus import Bus, open_bus
from jitney_core.crew.degradation import read_degradation
from jitney_core.crew.losses import Losses
from jitney_core.crew.mailbox import who_is_present
from jitney_core.errors import JitneyError, without_password
from jitney_core.models import Message, Models, Offer, Prompt
from jitney_core.models.pacing import Turn
from jitney_core.services.operations import Caller
from jitney_core.services.tools import HEALTH
from jitney_core.settings import Settings
from jitney_core.store import Store, open_store
from jitney_core.tasks.calls import BUILT_IN_APP
from jitney_core.tasks.repository import count_manifests, read_manifests
from jitney_core.wire import Presence

_TRIAL_TOOL = Offer("tell_time", "Tells the time.", {"type": "object", "properties": {}})
_TIMEOUT_SECONDS = 20.0


async def examine(settings: Settings) -> AsyncIterator[Check]:
    """One part that is down does not keep the others from being checked."""
    async with AsyncExitStack() as stack:
        bus = store = None
        try:
            opened = await open_store(settings)
            stack.push_async_callback(opened.close)
            await count_manifests(opened)
        except JitneyError as error:
            yield Check("store", "fault", str(error), "Start it, or correct JITNEY_STORE.")
        else:
            store = opened
            yield Check("store", "ok", f"{without_password(settings.store)} answers.")
        try:
            bus = await open_bus(settings)
        except JitneyError as error:
            yield Check("bus", "fault", str(error), "Mend what it names, or correct JITNEY_BUS.")
        else:
            stack.push_async_callback(bus.close)
            yield Check("bus", "ok", f"{without_password(settings.bus)} answers, with {bus.partitions} partitions.")

        async for check in _examine_servers(settings, bus, store):
            yield check
        if bus and store:
            async for check in _examine_crew(settings, bus, store):
                yield check

    for check in await examine_descriptions(settings.tools):
        yield check
    for check in await asyncio.gather(*(_examine_model(settings, name) for name in settings.models)):
        yield check
    if not settings.audit.key:
        finding = "The hash chain has no key, so whoever can write to the store could recompute it."
        yield Check("audit", "warning", finding, "Set JITNEY_AUDIT__KEY for supervisors, and for `jitney audit`.")


async def _examine_servers(settings: Settings, bus: Bus | None, store: Store | None) -> AsyncIterator[Check]:
    """Each back end is imported only where it is in use."""
    if store and settings.store.startswith("postgres"):
        from jitney.operations.doctor.postgres import examine_postgres

        for check in await examine_postgres(settings.store):
            yield check
    if store and settings.store.startswith("redis"):
        from jitney.operations.doctor.redis import examine_redis

        for check in await examine_redis(settings.store):
            yield check
    if bus and not settings.bus.startswith("sqlite:"):
        from jitney.operations.doctor.kafka import examine_topics

        for check in await examine_topics(settings):
            yield check


async def _examine_crew(settings: Settings, bus: Bus, store: Store) -> AsyncIterator[Check]:
    if halt := await Losses(store).stored():
        yield Check("data loss", "fault", halt.evidence, halt.remedy)
    heard = await who_is_present(bus)
    everyone = [it for it in heard if it.condition != Presence.CUT_OFF]
    if cut_off := sorted(it.address.id for it in heard if it.condition == Presence.CUT_OFF):
        finding = f"Cut off from the bus or the store, and taking no work: {', '.join(cut_off)}."
        yield Check("processes", "warning", finding, "Their logs say which. Check their way to that server.")
    present = [it for it in everyone if it.app != BUILT_IN_APP]
    roles = {it.role for it in present}
    for role, loss in ROLE_LOSSES.items():
        if count := sum(it.role == role for it in present):
            yield Check(role, "ok", f"{count} running.")
        else:
            yield Check(role, "warning", f"None is running, so {loss}.", f"Start one with: jitney serve {role}")
    owned = {number for it in present if it.role == "supervisor" for number in it.partitions}
    if "supervisor" in roles and (idle := sorted(set(range(bus.partitions)) - owned)):
        remedy = "A rebalance ends in seconds. If it lasts, read the supervisors' logs."
        yield Check("partitions", "warning", f"No supervisor owns {idle}.", remedy)
    if "worker" in roles:
        manifests = await read_manifests(store)
        known = {skill for it in manifests.values() for agent in it.agents for skill in agent.skills}
        live = {skill for it in everyone for agent in it.agents for skill in agent.skills}
        if away := sorted(known - live):
            finding = f"No running worker has {', '.join(away)}, so steps that need them wait."
            yield Check("skills", "warning", finding, "Start the workers of the apps that have them.")
    if "tools" in roles:
        async for check in _examine_tools(settings, bus, store):
            yield check
    for cause in (await read_degradation(store)).causes:
        finding = f"Level {cause.level} holds. {cause.reason}".strip()
        yield Check("degradation", "warning", finding, "Mend the cause. If it was set by hand: jitney degradation auto")


async def _examine_tools(settings: Settings, bus: Bus, store: Store) -> AsyncIterator[Check]:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), DirectTransport(bus, store, settings) as transport:
            tools = await transport.request(HEALTH, None, Caller())
    except (JitneyError, TimeoutError) as error:
        yield Check("tools", "fault", f"The tool service does not answer. {error}".strip(), "Read its logs.")
        return
    for tool in tools:
        subject = f"tool {tool.name}"
        if tool.switch != "on":
            finding = f"An operator has switched it to {tool.switch!r}."
            yield Check(subject, "warning", finding, "Switch it on again with `jitney tools`.")
        elif tool.breaker != "closed":
            remedy = "Mend what it calls. The breaker closes by itself once a call succeeds."
            yield Check(subject, "fault", "Its calls keep failing, so its breaker is open.", remedy)
        else:
            yield Check(subject, "ok", f"{tool.failures:,} of {tool.tries:,} recent tries failed.")


async def _examine_model(settings: Settings, name: str) -> Check:
    """The model is called without its fallbacks, which would hide its failure."""

    async def at_once(_: Turn) -> float:
        return 0.0

    brief = {"fallback": [], "retries": 0, "max_output_tokens": 16}
    models = Models({name: settings.models[name].model_copy(update=brief)}, at_once)
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            asking = [Message("user", "Reply with OK.")]
            bare = await models.complete(Prompt(asking), name)
            equipped = await models.complete(Prompt(asking, tools=[_TRIAL_TOOL]), name)
    except (JitneyError, TimeoutError) as error:
        finding = str(error) or f"It did not answer within {_TIMEOUT_SECONDS:g} s."
        return Check(f"model {name}", "fault", finding, f"Check url, name and api_key under [models.{name}].")
    finally:
        await models.close()
    if equipped.usage.input_tokens == bare.usage.input_tokens:
        finding = "Its server read no more of a prompt with a tool than of one without, so it drops tools."
        return Check(f"model {name}", "warning", finding, f"Set native_tools = false under [models.{name}].")
    return Check(f"model {name}", "ok", "It answers.")

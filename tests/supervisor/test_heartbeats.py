"""What a supervisor makes of the heartbeats of a fleet that it shares with others."""

import random
from types import SimpleNamespace

import pytest
from msgspec.json import encode

from jitney_core.bus import Lane, Outgoing, Topic
from jitney_core.crew.mailbox import who_is_present
from jitney_core.tasks.waits import ForModel
from jitney_core.wire import Address, AgentLoad, AgentMessage, Presence
from jitney_supervisor.decisions.leases import _is_among
from jitney_supervisor.scheduling.fleet import Fleet
from tests.core.bus.rig import opened

PRESENCE = Lane(Topic.PRESENCE, 0)


@pytest.mark.parametrize("seed", range(10))
def test_an_attempt_is_found_among_those_of_other_supervisors(seed):
    chance = random.Random(seed)
    digests = [chance.getrandbits(64) for _ in range(chance.randint(1, 40))]
    held = set(chance.sample(digests, chance.randrange(len(digests))))
    assert {it for it in digests if _is_among(it, Presence(held=sorted(held)).held)} == held


def test_the_slots_of_other_supervisors_are_counted():
    load = AgentLoad(name="packer", capacity=20, steps={0: 1, 1: 2, 2: 4, 3: 8}, all_steps=15)
    presence = Presence(address=Address(id="worker"), lease_seconds=5, agents=[load])
    assert Fleet(8, 5).hear(presence, {1, 2, 7}, 0).agents["packer"].others == 9


def test_a_call_waits_until_its_process_says_otherwise_or_falls_silent():
    fleet, step = Fleet(1, 5), object()
    fleet.slots[step] = SimpleNamespace(digest=7)
    idle = Presence(address=Address(id="tools"), lease_seconds=5)
    busy = Presence(address=idle.address, lease_seconds=5, waits=[{"wait": encode(ForModel()), "attempts": [3, 7]}])
    for presence, later, wait in [(busy, 4, ForModel()), (idle, 0, None), (busy, 5, None)]:
        fleet.hear_waits(presence)
        fleet.monotonic += later
        assert fleet.wait_in_call(step) == wait


async def test_every_process_of_a_large_fleet_is_found(backend):
    ids = [f"worker-{number}" for number in range(2_000)]
    beats = [AgentMessage(presence=Presence(address=Address(id=id), lease_seconds=60)) for id in ids]
    beats.append(AgentMessage(presence=Presence(address=Address(id=ids[0]), lease_seconds=60, condition=Presence.GONE)))
    async with opened(backend) as bus:
        await bus.publish([Outgoing(PRESENCE, None, beat.SerializeToString()) for beat in beats])
        assert [it.address.id for it in await who_is_present(bus)] == ids[1:]

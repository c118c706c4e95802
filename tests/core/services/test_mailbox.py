import asyncio

from jitney_core.bus import Topic
from jitney_core.crew.mailbox import Mailbox, addressed
from jitney_core.errors import Unreachable
from jitney_core.process.background import stop_tasks
from jitney_core.wire import AgentMessage
from tests.core.bus.rig import opened
from tests.support.waiting import until


async def test_a_mailbox_opens_on_a_partition_whose_broker_answers(sqlite_backend, monkeypatch):
    async with opened(sqlite_backend, partitions=4) as bus:

        async def extents_of_one_inbox(lanes, extents=bus.extents):
            if any(lane.topic is Topic.INBOX and lane.partition != 2 for lane in lanes):
                raise Unreachable("The partition has no leader.")
            return await extents(lanes)

        monkeypatch.setattr(bus, "extents", extents_of_one_inbox)
        mailbox, received = await Mailbox.open(bus, "worker"), []
        delivery = asyncio.create_task(mailbox.deliver(received.append))
        await bus.publish([addressed(mailbox.address, AgentMessage(task_id="a").SerializeToString())])
        await until(lambda: received)
        await stop_tasks(delivery)
        await mailbox.close()
    assert (mailbox.address.partition, received[0].task_id) == (2, "a")

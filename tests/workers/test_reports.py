"""A report that is held back to travel with the next."""

import asyncio
from types import SimpleNamespace

from jitney_workers.reports import Reports
from tests.support.waiting import until


async def test_a_held_report_keeps_its_place_and_outlives_a_cancelled_sender(each_rig):
    async def idle() -> None: ...

    await each_rig.start(idle)
    sender, services = each_rig.worker.address.id, SimpleNamespace(blobs=each_rig.blobs)
    links = SimpleNamespace(worker_id=sender, bus=each_rig.bus, services=services, settings=each_rig.settings)
    reports, arrived = Reports(links, "t", "step", 1), each_rig.reports["t", "step", 1]

    await reports.send_with_next(note=b"1")
    await reports.send_with_next(note=b"2")
    await reports.send(note=b"3")

    await reports.send_with_next(note=b"4")
    sending = asyncio.create_task(reports.send(note=b"5"))
    await asyncio.sleep(0)
    sending.cancel()

    await reports.send_with_next(note=b"6")  # Nothing follows it.
    await until(lambda: arrived and arrived[-1].note == b"6")
    assert b"".join(dict.fromkeys(report.note for report in arrived)) == b"123456"

"""examples/orders on Kafka and Redis, with each role killed in turn while its orders wait."""

import sqlite3
from contextlib import closing

import pytest

from jitney import TaskCancelled, connect
from tests.crew.faults.rig import FULL_SIZE, TIMEOUT_SECONDS, eventually
from tests.support.crew import ROLES, Crew
from tests.support.data import ROOT

BEFORE_THE_SCAN = ["reserved kettle", "charged 30.00", "reminded the courier"]


@pytest.mark.skipif(not FULL_SIZE, reason="It restarts four processes. `make faults` runs it.")
async def test_orders_outlive_every_role_and_make_each_write_once(kafka_backend, tmp_path):
    def book(order_id):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            return [entry for (entry,) in shop.execute("SELECT entry FROM book WHERE order_id = ?", (order_id,))]

    async def waiting_after(entries):
        async def holds():
            for task in (delivered, cancelled):
                if "scanned" not in (await task.status()).reason or len(book(task.id)) < entries:
                    return False
            return True

        await eventually(holds)

    with Crew(tmp_path, kafka_backend | {"lease_seconds": 6}, app=ROOT / "examples/orders/orders.py") as crew:
        supervisor, worker, tools, memory = await crew.serve_each(*ROLES)
        async with connect(**kafka_backend) as client:
            order = {"sku": "kettle", "amount": 30, "remind_days": 5 / 86_400}
            delivered, cancelled = [
                await client.submit(playbook="order", task_id=id, parameters=order | {"order_id": id}) for id in "ab"
            ]
            await waiting_after(2)
            await memory.restart()
            await worker.restart()
            await waiting_after(3)

            supervisor.kill()
            tools.kill()
            await delivered.send("scanned", {"courier": "DHL"})
            await cancelled.cancel()
            await supervisor.restart()
            assert await delivered.result(TIMEOUT_SECONDS) == "Order a was delivered by DHL."
            await tools.restart()
            with pytest.raises(TaskCancelled):
                await cancelled.result(TIMEOUT_SECONDS)

    assert book("a") == BEFORE_THE_SCAN
    assert book("b") == [*BEFORE_THE_SCAN, "refunded 30.00", "released kettle"]

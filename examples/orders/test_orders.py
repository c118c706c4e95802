from datetime import timedelta

import pytest
from orders import app

from jitney import TaskFailed

ORDER = {"playbook": "order", "parameters": {"order_id": "A-1", "sku": "kettle", "amount": 30}}


@pytest.fixture
def crew(jitney_crew, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    return jitney_crew(app)


def tools_run(crew):
    return [name for name, _ in crew.calls]


def test_the_courier_is_reminded_after_three_days_and_a_later_scan_ends_the_order(crew):
    task = crew.client.submit(**ORDER)
    crew.skip(timedelta(days=2, hours=23))
    assert tools_run(crew) == ["reserve_stock", "charge"]

    crew.skip(timedelta(days=7))
    task.send("scanned", {"courier": "DHL"})
    assert crew.result(task) == "Order A-1 was delivered by DHL."
    assert tools_run(crew) == ["reserve_stock", "charge", "remind_courier"]


def test_all_is_put_back_after_two_weeks_without_a_scan(crew):
    began = crew.now
    with pytest.raises(TaskFailed, match="not delivered in 14 days"):
        crew.run(**ORDER)
    assert (crew.now - began).days == 14
    assert tools_run(crew) == ["reserve_stock", "charge", "remind_courier", "refund", "release_stock"]

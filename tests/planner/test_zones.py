from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from jitney import App, InputError, Plan, SettingsError
from jitney_core.services.memory import Conversation, Turn
from jitney_core.settings import load_settings
from jitney_core.tasks.requests import Request
from jitney_core.wire import TaskRequest
from jitney_supervisor.agents.planner.briefs import FillBrief
from jitney_supervisor.agents.planner.filling import _from_conversation
from tests.supervisor.routing.playbooks import TODAY, taking

EAST, WEST = "Pacific/Kiritimati", "Pacific/Pago_Pago"  # 25 hours apart, so never on one date.

app = App("restaurant")


@app.agent
def host(day: date) -> str:
    return day.isoformat()


@app.playbook
def book(plan: Plan, day: date):
    return plan.step("book", skills="host", input={"day": day})


@pytest.mark.parametrize(("given", "zone"), [(EAST, EAST), ("", WEST)])
async def test_tomorrow_is_in_the_senders_zone_or_else_in_the_settings(tmp_path, given, zone):
    async with app.embedded(tmp_path, zone=WEST) as client:
        task = await client.submit("A table for tomorrow", playbook="book", zone=given)
        day = await task.result(30)
        admitted = datetime.fromtimestamp((await task.status()).admitted_at, ZoneInfo(zone))
    assert day == (admitted.date() + timedelta(days=1)).isoformat()


def test_tomorrow_in_an_earlier_turn_counts_from_when_it_was_said():
    said = datetime(2024, 5, 12, 1, tzinfo=ZoneInfo(EAST)).timestamp()
    conversation = Conversation("", 0, [Turn("t1", "Is there a table tomorrow?", "Yes.", said)])
    assert _from_conversation(FillBrief(taking(day=date), {}, TODAY, False, EAST), "day", conversation) == "2024-05-13"


def test_a_zone_travels_on_the_wire_as_a_field_or_a_parameter():
    assert Request.from_wire(Request(text="Hi", zone=EAST).to_wire()).zone == EAST
    assert Request.from_wire(TaskRequest(task_description="Hi", parameters={"jitney.zone": EAST})).zone == EAST


@pytest.mark.parametrize("zone", ["Mars/Olympus", "localtime", "../UTC", "Europe"])
def test_an_unknown_zone_is_refused_by_name(zone):
    with pytest.raises(InputError, match="no time zone"):
        Request(text="Hi", zone=zone).check()
    with pytest.raises(SettingsError, match="no time zone"):
        load_settings(zone=zone)

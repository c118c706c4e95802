import json
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from jitney_core.errors import ServiceError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import CALL, PAGE, ReadPage, ToolCall
from tests.tools.rig import use

ACME = Caller(tenant="acme")


class Receipt(BaseModel):
    state: Literal["paid", "held"]
    on: date
    amount: Decimal
    lines: Annotated[list[Annotated[int, Field(gt=3)]], Field(min_length=2)]
    share: Annotated[float, Field(gt=0, lt=1)]
    parent: "Receipt | None"


@pytest.mark.parametrize("returns", [Receipt, list[Receipt], tuple[int, str], dict[str, int], str, bool, None])
async def test_a_shadow_run_writes_nothing_asks_nobody_and_gets_a_result_that_fits(rig, returns):
    runs = []

    def refund(order_id: str) -> returns:
        runs.append(order_id)

    service = await rig.serve(refund, once="order_id", needs_approval=True)
    reply = await use(service, "refund", {"shadow": True}, order_id="A-1")
    TypeAdapter(returns).validate_json(json.dumps(reply.value))
    assert (reply.details, runs) == ({"withheld": True}, [])
    await use(await rig.serve(refund, once="order_id"), "refund", order_id="A-1")
    assert runs == ["A-1"]


async def test_a_shadow_run_still_reads(rig):
    service = await rig.serve(lambda: "real", name="look", effect="read")
    assert (await use(service, "look", {"shadow": True})).value == "real"


@pytest.mark.parametrize("value", [{"rows": [{"n": n, "text": "é😀" * 9} for n in range(500)]}, "long text " * 900])
async def test_a_large_result_comes_as_a_summary_and_pages_that_only_its_tenant_can_read(rig, value):
    service = await rig.serve(lambda: value, name="dump", effect="read")
    reply = await service.handlers[CALL](ACME, ToolCall("c1", "dump", {}, page_characters=1_000))
    large, read = reply.value, service.handlers[PAGE]
    assert reply.details == {"paged": True}
    assert len(json.dumps(large, ensure_ascii=False)) < 1_000
    assert "more" in json.dumps(large["summary"])
    text = "".join([(await read(ACME, ReadPage(large["reference"], n + 1))).text for n in range(large["pages"])])
    assert (text if isinstance(value, str) else json.loads(text)) == value
    for caller, page in [(Caller(tenant="rival"), 1), (ACME, 0), (ACME, large["pages"] + 1)]:
        with pytest.raises(ServiceError):
            await read(caller, ReadPage(large["reference"], page))
    assert (await service.handlers[CALL](ACME, ToolCall("c2", "dump", {}, page_characters=10**6))).value == value

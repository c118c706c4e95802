import functools
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pydantic
import pytest

from jitney_core import values
from jitney_core.errors import DefinitionError
from jitney_tools.contracts.tool import ToolContext
from jitney_tools.registry.catalogue import ToolCatalogue
from jitney_tools.sources.python import PythonTool
from tests.tools.rig import call


def refund(call: ToolContext, order_id: str, amount: float = 0) -> str:
    """Pay money back."""


def pages():
    yield 1


class Stay(pydantic.BaseModel):
    start: date
    end: date

    @pydantic.model_validator(mode="after")
    def _in_order(self):
        if self.end < self.start:
            raise ValueError("end is before start")
        return self


def test_the_contract_comes_from_the_function():
    contract = PythonTool(refund, timeout=timedelta(minutes=1)).contract
    assert (contract.name, contract.effect, contract.description) == ("refund", "write", "Pay money back.")
    assert (list(contract.input["properties"]), contract.input["required"]) == (["order_id", "amount"], ["order_id"])
    assert (contract.output, contract.timeout_seconds) == ({"type": "string"}, 60)


@pytest.mark.parametrize(
    ("function", "options", "says"),
    [
        (refund, {"effect": "reed"}, "'reed'. Give one of read, idempotent, write"),
        (refund, {"efect": "read"}, "no option 'efect'. Nearest: effect"),
        (refund, {"timeout": 0}, "timeout is 0"),
        (refund, {"timeout": "5s"}, "timeout is '5s'"),
        (refund, {"retries": -1}, "retries is -1"),
        (refund, {"name": "pay back"}, "no spaces"),
        (refund, {"once": "order"}, "once names 'order'.*Nearest: order_id"),
        (refund, {"once": "order_id", "effect": "read"}, "limits writes"),
        (refund, {"needs_approval": "amuont > 100"}, "'amuont'.*Nearest: amount"),
        (refund, {"needs_approval": "result > 100"}, "'result'"),
        (refund, {"needs_approval": "amount >"}, "'refund': needs_approval"),
        (refund, {"review": len}, "CEL text"),
        (lambda: 1, {}, "name="),
        ("refund", {}, "name="),
        (pages, {}, "yields"),
    ],
)
def test_a_bad_definition_is_refused_where_it_is_declared(function, options, says):
    with pytest.raises(DefinitionError, match=says):
        PythonTool(function, **options)


def test_a_source_that_takes_a_name_twice_leaves_the_catalogue_as_it_was():
    catalogue = ToolCatalogue("desk", "1")
    catalogue.offer({"code": [PythonTool(refund)]})
    first = catalogue.manifest
    with pytest.raises(DefinitionError, match="'refund', in code and file"):
        catalogue.offer({"file": [PythonTool(refund)]})
    assert catalogue.manifest is first
    catalogue.offer({"file": [PythonTool(refund, name="credit")]})
    assert [tool.name for tool in catalogue.manifest.tools] == ["credit", "refund"]
    assert [tool.name for tool in first.tools] == ["refund"]


@pytest.mark.parametrize(
    "value",
    [
        Decimal("19.90"),
        b"\xff\xfe\x00\xfb",
        date(2024, 1, 31),
        datetime(2024, 1, 31, 9, 30),
        time(9, 30),
        timedelta(days=1, seconds=1.5),
        Stay(start=date(2024, 1, 1), end=date(2024, 1, 2)),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_rich_types_go_in_and_come_out(rig, value):
    seen = []

    def echo(given: type(value)):
        seen.append(given)
        return given

    reply = await call(await rig.serve(echo), values.to_json({"given": value}))
    assert seen == [value]
    assert reply.value == values.to_json(value)


async def test_a_models_own_rule_refuses_before_any_permit_is_asked(rig):
    def book(stay: Stay): ...

    reply = await call(await rig.serve(book), {"stay": {"start": "2024-01-02", "end": "2024-01-01"}}, permit=None)
    assert reply.code == "invalid_arguments"
    assert "end is before start" in reply.message


async def test_an_async_tool_under_a_plain_decorator_is_awaited(rig):
    async def double(number: int):
        return number * 2

    wrapped = functools.wraps(double)(lambda **arguments: double(**arguments))
    assert (await call(await rig.serve(wrapped), {"number": 2})).value == 4


def test_declaring_a_tool_does_not_load_the_service():
    code = "import sys, jitney_tools.sources.python; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jsonschema_rs", "jitney_tools.service", "redis", "aiokafka", "numpy"} & set(loaded)

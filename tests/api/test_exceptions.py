"""Whatever users' code raises, and wherever, costs only its own call or step, and keeps its meaning."""

import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator

from jitney import App, Context, Fail, Rejected, ServiceError, TaskFailed, ToolError
from jitney.testing import ScriptedModel
from tests.support.waiting import until


class Abort(BaseException):
    pass


class Unprintable(Exception):
    def __str__(self):
        raise Abort

    __repr__ = __str__


class Closed(ToolError):
    def __init__(self):
        pass


def grouped(*errors):
    return BaseExceptionGroup("outer", [BaseExceptionGroup("inner", errors)])


ACCIDENTS = [Abort(), KeyboardInterrupt(), SystemExit(3), GeneratorExit(), Unprintable(), grouped(SystemExit())]
MEANT = [
    (grouped(Fail("no", code="mine"), asyncio.CancelledError()), "mine"),
    (grouped(Abort(), Rejected("no")), "rejected"),
    (grouped(ToolError("no", code="gone", kind="recoverable")), "gone"),
    (Closed(), "tool_error"),
]
ERRORS = [*ACCIDENTS, *(error for error, _ in MEANT)]


def in_a_thread(number: int):
    raise ERRORS[number]


async def on_the_loop(number: int):
    raise ERRORS[number]


async def in_a_task(number: int):
    await asyncio.gather(on_the_loop(number))


async def in_a_check(number: Annotated[int, AfterValidator(in_a_thread)]): ...


async def cancels_itself() -> str:
    asyncio.current_task().cancel()
    return "returned"


PLACES = [in_a_thread, on_the_loop, in_a_task]


@pytest.fixture
def app():
    app = App("desk")
    for function in [*PLACES, in_a_check, cancels_itself]:
        app.agent(function)
        app.tool(function, effect="read", retries=0, breaker=0)
    return app


@pytest.fixture
async def client(app, tmp_path):
    async with app.embedded(tmp_path, retries=0) as client:
        yield client


async def codes_of(client, name, count):
    """What comes of each error, when the function is an agent and when it is a tool."""
    codes = []
    for number in range(count):
        with pytest.raises(TaskFailed) as step:
            await (await client.submit(skills=name, parameters={"number": number})).result(timeout=60)
        with pytest.raises(ToolError) as call:
            await client.tools.call(name, {"number": number})
        codes.append((step.value.code, call.value.code))
    return codes


@pytest.mark.parametrize("place", PLACES)
async def test_an_exception_fails_only_its_own_work_and_keeps_its_code(client, place):
    expected = [("agent_error", "tool_exception")] * len(ACCIDENTS) + [(code, code) for _, code in MEANT]
    assert await codes_of(client, place.__name__, len(ERRORS)) == expected


async def test_an_exception_in_a_types_own_check_refuses_the_input(client):
    assert set(await codes_of(client, "in_a_check", len(ACCIDENTS))) == {("agent_error", "invalid_arguments")}


async def test_code_that_cancels_its_own_task_still_has_its_outcome_recorded(client):
    assert await client.tools.call(cancels_itself) == "returned"
    assert await (await client.submit(skills="cancels_itself")).result(timeout=60) == "returned"


async def test_a_write_did_nothing_only_if_every_error_of_its_group_says_so(tmp_path):
    app = App("desk")

    @app.tool
    def pay(sure: bool):
        raise grouped(ToolError("no", code="closed"), ToolError("no") if sure else OSError())

    async with app.embedded(tmp_path) as client:
        with pytest.raises(ToolError):
            await client.tools.call(pay, {"sure": True})
        with pytest.raises(ServiceError) as doubt:
            await client.tools.call(pay, {"sure": False})
        assert doubt.value.code == "in_doubt"


async def test_a_step_that_wraps_its_own_unwinding_still_waits_and_resumes(tmp_path):
    app = App("desk")

    @app.agent
    def careful(ctx: Context):
        try:
            return ctx.ask("Go on?")
        except BaseException as error:
            raise grouped(error) from None

    async with app.embedded(tmp_path, retries=0) as client:
        task = await client.submit(skills="careful")
        [review] = await until(lambda: client.reviews.list(task_id=task.id))
        await review.approve()
        assert await task.result(timeout=60) is True


async def test_a_verifiers_objection_counts_inside_a_group(tmp_path):
    def verify(answer):
        if answer != "Right.":
            raise grouped(AssertionError("Think again."))

    app = App("desk")
    app.model_agent("solver", instructions="Solve.", verify=verify, recall=0)
    with ScriptedModel(["Wrong.", "Right."]) as model:
        async with app.embedded(tmp_path, models={"default": model.settings()}, retries=0) as client:
            assert await (await client.submit("Go.", skills="solver")).result(timeout=60) == "Right."

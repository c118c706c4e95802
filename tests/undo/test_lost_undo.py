"""A store that is restored to a time before a task undid its writes."""

import asyncio

import pytest

from jitney import Context, InputError
from tests.crew.faults.test_lost_history import Bank
from tests.simulation.crew import simulated
from tests.undo.shop import error_of, tools_in


async def forget_an_undo(crew):
    """The wait times out and the seat is freed. After the restore, the signal that came too late wins that wait."""
    bank = Bank(crew)

    @bank.app.tool
    async def free() -> None:
        bank.paid.append("free")

    @bank.app.tool(undo=free)
    async def hold() -> None:
        bank.paid.append("hold")

    @bank.app.agent
    async def traveller(ctx: Context) -> str:
        await ctx.call(hold)
        return await ctx.wait_for("visa", timeout=8)

    await bank.open(deadline_seconds=60)
    await crew.tool_runner()
    task = await bank.client.submit(skills="traveller")
    while "visa" not in (await task.status()).reason:
        await asyncio.sleep(0.2)
    backup = bank.back_up()
    await error_of(task)
    await task.send("visa", "granted")
    bank.restore(backup)
    await bank.restart()
    await bank.accept()
    review = await bank.review_of(task)
    assert (review.kind, bank.paid) == ("standing", ["hold", "free"])
    return bank, task, review


@simulated
async def test_the_task_succeeds_only_once_a_person_says_that_its_writes_stand(crew):
    _, task, review = await forget_an_undo(crew)
    await asyncio.sleep(90)  # The deadline stands still.
    status = await task.status()
    assert (status.state, status.reason) == ("review", review.text)
    with pytest.raises(InputError, match="takes no value"):
        await review.answer(False)
    await review.approve()
    assert await task.result() == "granted"


@simulated
async def test_a_refusal_fails_the_task_and_the_undo_is_not_repeated_unasked(crew):
    bank, task, review = await forget_an_undo(crew)
    await review.reject()
    doubt = await bank.review_of(task)
    assert (doubt.kind, doubt.tool) == ("in_doubt", "free")
    await doubt.answer(None)
    error = await error_of(task)
    assert (error.code, tools_in(error.partial["undone"]), bank.paid) == ("rejected", ["hold"], ["hold", "free"])

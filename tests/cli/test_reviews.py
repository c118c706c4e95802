"""The command line offers a review's choices in the console's words."""

import pytest

from jitney.cli.batch.review_prompt import typed_value
from jitney.client import Review
from jitney_core.tasks.reviews import OpenReview, Question

APP = """
import asyncio
from jitney import App

app = App("shop")

@app.tool(timeout=0.2)
async def pay() -> str:
    with open("paid", "a") as file:
        file.write("x")
    await asyncio.Event().wait()

@app.playbook
def refund(plan):
    return plan.step("pay", tool=pay)
"""


@pytest.mark.parametrize(
    ("returns", "typed", "value"),
    [
        ({"type": "boolean"}, "no", False),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, " YES", True),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, "n", False),
        (None, "no", False),
        (None, "not yet", "not yet"),
        ({"type": "string"}, "no", "no"),
        ({"enum": ["yes", "no"]}, "no", "no"),
    ],
)
def test_yes_and_no_are_booleans_wherever_a_question_takes_one(returns, typed, value):
    review = Review(None, OpenReview("r", "t", "s", "", Question("q", "question", "Ship?", returns=returns), 0, 1))
    assert typed_value(review, typed) == value


async def test_a_write_in_doubt_is_not_repeated_by_a_bare_yes_or_in_bulk(shell):
    (shell.folder / "shop.py").write_text(APP)
    run = shell.start("run", "--playbook", "refund", "--id", "t", terminal=True)
    await run.shows('or "run it again"')
    run.type("y\n")
    await run.shows('or "run it again"', times=2)
    assert (shell.folder / "paid").read_text() == "x"
    run.type("run it again\n")
    await run.shows('or "run it again"', times=3)
    run.type("\n")
    assert await run.exit_code() == 0
    assert "reviews approve" not in run.output

    assert "Run it again" in shell.run("reviews", "approve", "--task", "t", "--tool", "pay", code=2).stderr
    [review] = shell.json("reviews")
    asked = shell.start("reviews", "approve", review["id"], terminal=True)
    await asked.shows("Run it again? [y/N]")
    asked.type("\n")
    assert await asked.exit_code() != 0
    assert [it["id"] for it in shell.json("reviews")] == [review["id"]]
    assert (shell.folder / "paid").read_text() == "xx"

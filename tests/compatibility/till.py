"""Writes left in every unsettled condition, as `states/writes-0.1.0.tar.gz` holds them.

That archive was made by running this file with the first release: `python till.py ARCHIVE`. It is never made again.
"""

import sqlite3
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from jitney import App, Context, Fail, ToolContext, ToolError
from jitney.testing import Crew

NOTHING_EXPIRES = {f"{name}_seconds": 100 * 365 * 86_400 for name in ("deadline", "review", "retention", "grace")}

app = App("till")
runs = []
faults = {}
"""For each order, what the bank raises the next few times."""


def bank(order, receipt="paid"):
    runs.append(order)
    if faults.get(order):
        raise faults[order].pop(0)
    return receipt


@app.tool(escalate=True)
def pay(order: str) -> str:
    return bank(order)


@app.tool(once="order")
def refund(order: int | str) -> str:
    return bank(order)


@app.tool(effect="idempotent")
def charge(call: ToolContext, order: str) -> str:
    return bank(order, call.id)


@app.agent
async def cashier(ctx: Context, tool: str, order: int | str) -> str:
    receipt = await ctx.call(tool, order=order)
    if faults.get("warehouse"):
        raise Fail(receipt)
    return receipt


def submit(crew, id, tool, order=None):
    return crew.client.submit(task_id=id, skills="cashier", parameters={"tool": tool, "order": order or id})


def ends(task):
    list(task.events())
    return task


def approve_and_await_the_next(crew, task):
    first = crew.review(task)
    first.approve()
    while crew.review(task).id == first.id:
        time.sleep(0.02)


def fill(crew):
    def in_doubt(id, tool, *later_faults):
        faults[id] = [ConnectionError(), *later_faults]
        crew.review(task := submit(crew, id, tool))
        return task

    def cancelled(task):
        task.cancel()
        return ends(task)

    in_doubt("doubt", "refund")
    cancelled(in_doubt("unanswered", "refund"))
    crew.review(cancelled(in_doubt("answered", "pay"))).answer("by hand")
    approve_and_await_the_next(crew, in_doubt("twice", "pay", ConnectionError()))
    approve_and_await_the_next(crew, in_doubt("escalated", "pay", ToolError("The bank is closed.")))
    in_doubt("first", "refund")
    crew.review(submit(crew, "second", "refund", "first"))
    crew.review(cancelled(in_doubt("retried", "pay")).retry())
    approve_and_await_the_next(crew, cancelled(in_doubt("rerun", "pay", ConnectionError())).retry())
    crew.review(rejected := in_doubt("rejected", "pay")).reject()
    ends(ends(rejected).retry())
    ends(submit(crew, "text", "refund", "1042"))
    ends(submit(crew, "number", "refund", 1043))
    faults["warehouse"] = True
    ends(submit(crew, "charged", "charge"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tarfile.open(sys.argv[1], "x:gz") as archive:
        with Crew(app, folder, **NOTHING_EXPIRES) as crew:
            fill(crew)
        for path in sorted(Path(folder).glob("*.db")):
            with closing(sqlite3.connect(path)) as database:
                database.execute("VACUUM")
            archive.add(path, path.name, filter=lambda it: it.replace(uname="", gname="", deep=False))

"""`ctx.call` takes the arguments of the tool's function, for type checkers and when it runs."""

import re
import subprocess
import sys

import pytest

from jitney import ToolContext
from jitney_core.errors import InputError
from tests.support.data import ROOT
from tests.workers.rig import tool

PROGRAM = """
from typing import Any, assert_type

from jitney import App, Context, ToolContext

app = App("desk")

@app.tool(effect="read")
def find(order: str, limit: int = 5) -> list[str]: return []

@app.tool
async def notify(to: str) -> bool: return True

@app.tool(once="order")
def refund(call: ToolContext, order: str, amount: float) -> str: return ""

@app.tool
async def close(call: ToolContext, *, order: str) -> int: return 0

async def clerk(ctx: Context) -> None:
    assert_type(await ctx.call(find, order="a"), list[str])
    assert_type(await ctx.call(find, "a", limit=2), list[str])
    assert_type(await ctx.call(notify, to="a"), bool)
    assert_type(await ctx.call(refund, order="a", amount=2), str)
    assert_type(await ctx.call(close, order="a"), int)
    assert_type(await ctx.call("billing.refund", tool=1, anything=2), Any)
    await ctx.call(find, order=7)  # wrong
    await ctx.call(find, oder="a")  # wrong
    await ctx.call(notify)  # wrong
    await ctx.call(refund, order="a", amount="2")  # wrong
    await ctx.call(refund, order="a")  # wrong
    await ctx.call(close, order="a", reason="b")  # wrong
"""
# mypy reads only the modules that a call's type depends on. With no cache, all of Jitney would take it a minute.
MYPY = """
[mypy]
follow_imports = skip
mypy_path = {root},{root}/core,{root}/workers
[mypy-jitney,jitney.app,jitney.definition,jitney_workers.context,jitney_core.services.tools]
follow_imports = silent
"""
CHECKERS = {"mypy": ["mypy", "--config-file", "mypy.ini"], "pyright": ["pyright", "--pythonpath", sys.executable]}


@pytest.mark.parametrize("checker", CHECKERS)
def test_a_type_checker_finds_each_wrong_call_and_no_other(checker, tmp_path, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # Or it asks the web for a newer version.
    (tmp_path / "desk.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(MYPY.format(root=ROOT))

    command = [sys.executable, "-m", *CHECKERS[checker], "desk.py"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    found = {int(line) for line in re.findall(r"desk\.py:(\d+)(?::\d+ -|:) error", run.stdout)}
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, run.stdout + run.stderr


async def test_arguments_may_be_given_by_position(rig):
    def join(call: ToolContext, first: str, second: str, third: str = "c") -> str:
        return first + second + third

    async def clerk(ctx):
        with pytest.raises(InputError, match="first: is given both"):
            await ctx.call(join, "a", first="b")
        with pytest.raises(InputError, match="Give them by name"):
            await ctx.call(join, "a", "b", "c", "d")
        return await ctx.call(join, "a", "b", third="z")

    await rig.start(clerk, tools=[tool(join, effect="read")])
    assert await (await rig.assign()).value() == "abz"

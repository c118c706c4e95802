"""An app whose steps only take time, and keep a log of their own from which their order can be checked.

The log is a file that every process appends to, so it owes nothing to the journal.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jitney import App

APP = Path(__file__)
SLOTS = 64

app = App("sleeper")


@app.agent(skills={"sleep": 1.0}, capacity=SLOTS)
async def sleeper(log: str, step: str, seconds: float) -> None:
    record(log, "start", step)
    await asyncio.sleep(seconds)
    record(log, "end", step)


@app.tool(effect="read")
async def stand_in(log: str, step: str, arguments: dict[str, Any], answer: dict[str, Any]) -> dict[str, Any]:
    """Take the place of any tool: note the arguments, and give the answer."""
    record(log, "start", step, arguments)
    await asyncio.sleep(0.005)
    record(log, "end", step)
    return answer


def workflow_plan(workflow: Mapping[str, Any], scale: float) -> dict[str, Any]:
    """The plan of a WfInstances workflow. It takes the log's path as the parameter `log`."""
    steps = [
        {
            "id": step["id"],
            "skills": "sleep",
            "after": step["parents"],
            "input": {"log": {"$param": "log"}, "step": step["id"], "seconds": step["runtime_s"] * scale},
        }
        for step in workflow["tasks"]
    ]
    return {"steps": steps}


def record(log: str, moment: str, step: str, detail: object = None) -> None:
    with open(log, "ab", buffering=0) as file:
        file.write(f"{json.dumps([moment, step, detail])}\n".encode())


def read_log(log: Path) -> list[list[Any]]:
    return [json.loads(line) for line in log.read_text().splitlines()]


def check_order(log: Path, parents: Mapping[str, Iterable[str]]) -> None:
    """Every step ran once, and started only after its parents had ended."""
    entries = [(moment, step) for moment, step, _ in read_log(log)]
    counts = Counter(entries)
    counts.subtract((moment, step) for step in parents for moment in ("start", "end"))
    wrong = {entry: surplus for entry, surplus in counts.items() if surplus}
    assert not wrong, f"Steps did not run exactly once. Surplus: {wrong}"
    place = {entry: position for position, entry in enumerate(entries)}
    early = [(step, up) for step in parents for up in parents[step] if place["start", step] < place["end", up]]
    assert not early, f"Steps started before their parents had ended: {early}"

"""The app of the recorded airline runs. Its tools give what they gave then, from a file that the test writes."""

import json
import os
from pathlib import Path

from jitney import App, ToolContext

FOLDER = Path(os.environ["AIRLINE_FOLDER"])
RECORDED = json.loads((FOLDER / "recorded.json").read_text())

app = App("airline")


def declare(name):
    async def tool(call: ToolContext, **arguments):
        with (FOLDER / "made.jsonl").open("a") as made:
            made.write(json.dumps([call.user, name, arguments]) + "\n")
        return next(result for *asked, result in RECORDED["calls"][call.user] if asked == [name, arguments])

    app.tool(tool, name=name)  # All are writes, so that none may run twice.


for name in RECORDED["tools"]:
    declare(name)
app.model_agent(
    "agent", instructions=RECORDED["policy"], tools=RECORDED["tools"], max_rounds=40, guards=False, recall=0
)

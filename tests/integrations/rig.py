"""A crew whose agents run whatever function a test gives them."""

import uuid
from pathlib import Path

from jitney import App, Context

MCP_SERVER = str(Path(__file__).parents[1] / "tools/mcp_server.py")

app = App("rig")
_scripts = {}


@app.agent
async def awaiting(ctx: Context, script: str):
    return await _scripts[script](ctx)


@app.agent
def blocking(ctx: Context, script: str):
    return _scripts[script](ctx)


def submit(crew, script, *, agent="awaiting", **options):
    _scripts[name := uuid.uuid4().hex] = script
    return crew.client.submit(skills=agent, parameters={"script": name}, **options)


def recorded(task):
    return [event.data["call"] for event in task.journal() if event.kind == "call_recorded"]

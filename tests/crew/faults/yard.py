"""The apps that the tests of faults serve. Like the depot, they note what they do in files, and obey others."""

import os
import time
from pathlib import Path

from jitney import App, Context, Plan
from tests.crew.depot import note, wait_for


def block_until(gate: str) -> None:
    while not Path(f"{gate}.open").exists():
        time.sleep(0.02)


def yard(version: str) -> App:
    app = App("yard", version=version)

    @app.tool
    def stamp(parcel: str, gate: str = "") -> str:
        """Put a stamp on a parcel, and then wait at the gate."""
        note("stamps", parcel)
        if gate:
            block_until(gate)
        return "stamped"

    @app.tool(effect="read")
    def mirror(text: str) -> str:
        """Turn a text round."""
        note("mirrored", len(text))
        return text[::-1]

    @app.agent(skills={"post": 1}, capacity=4)
    async def poster(ctx: Context, before: str = "", during: str = "", after: str = "") -> str:
        """Makes one write. It can be held at a gate before it, during it and after it."""
        note(ctx.task.id, os.getpid())
        if before:
            await wait_for(before)
        await ctx.call(stamp, parcel=ctx.task.id, gate=during)
        if after:
            note(after, ctx.task.id)
            await wait_for(after)
        return version

    @app.agent(skills={"block": 1})
    async def blocker(ctx: Context, gate: str) -> None:
        note(ctx.task.id, os.getpid())
        block_until(gate)

    @app.agent(skills={"kill": 1})
    async def killer(ctx: Context) -> None:
        note(ctx.task.id, os.getpid())
        os._exit(137)

    @app.agent(skills={"echo": 1}, capacity=8)
    async def echo(value: object) -> object:
        return value

    @app.agent(skills={"reflect": 1})
    async def reflector(ctx: Context, text: str) -> str:
        """Fails to finish its first run, so that the second has a checkpoint to replay."""
        mirrored = await ctx.call(mirror, text=text)
        if note(ctx.task.id, os.getpid()) == 1:
            await ctx.ask("Go on?", returns=bool)
        return mirrored

    @app.agent(skills={"grow": 1})
    async def grower(characters: int, fail: bool = False) -> str:
        if fail:
            raise ValueError("x" * characters)
        return "x" * characters

    @app.agent(skills={"nest": 1})
    async def nester() -> Plan:
        plan = Plan()
        plan.step("deeper", skills="nest")
        return plan

    return app


app, newer = yard("1"), yard("2")
office = App("office")


@office.agent(skills={"file": 1}, capacity=8)
async def filer(version: str) -> str:
    return f"posted by {version}"


@office.playbook
def post_and_file(plan: Plan, after: str = ""):
    posted = plan.step("post", skills="post", input={"after": after})
    return plan.step("file", skills="file", input={"version": posted})

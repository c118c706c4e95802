"""An app that passes files through every kind of boundary."""

import random
from dataclasses import dataclass

from pydantic import BaseModel

from jitney import App, Context, Fail, File, Plan

PNG = b"\x89PNG\r\n\x1a\n"


def noise(size, seed=0):
    """It cannot be compressed, so each copy shows in a count of bytes."""
    return random.Random(seed).randbytes(size)


class Album(BaseModel):
    title: str
    photos: list[File]
    cover: File | None = None


@dataclass
class Print:
    sheet: File


class Studio:
    def __init__(self):
        self.app = app = App("studio")
        self.printed = []
        self.broken = True

        @app.tool(effect="write")
        def print_out(photo: File) -> Print:
            self.printed.append(photo.data)
            return Print(File(f"print of {photo.name}", photo.data[::-1]))

        @app.tool(effect="read")
        def weigh(photo: File) -> int:
            return len(photo.data)

        @app.tool(effect="read")
        def snap() -> File:
            return File("screen", PNG + b"the screen")

        @app.agent
        async def inspect(ctx: Context, photo: File) -> File:
            assert await ctx.call(weigh, photo=photo) == len(photo.data)
            return photo

        @app.agent
        def bind(ctx: Context, album: Album) -> Album:
            prints = [ctx.call(print_out, photo=photo).sheet for photo in album.photos]
            return Album(title=album.title, photos=prints, cover=File("cover", b"".join(it.data for it in prints)))

        @app.agent
        async def draw(ctx: Context) -> list[str]:
            sketch = await ctx.once("sketch", lambda: File("sketch", random.randbytes(20)))
            made = await ctx.call(print_out, photo=File("drawing.txt", b"abc" + sketch.data))
            signed = await ctx.wait_for("signed", returns=File)
            [again] = await ctx.files(await ctx.run("develop", photo=File("late.txt", b"late")))
            assert made.sheet.data.endswith(b"cba")
            return [signed.data.decode(), again.data.decode()]

        @app.agent
        async def attached(ctx: Context) -> list[File]:
            return [File(file.name, file.data.upper()) for file in await ctx.files()]

        @app.agent
        async def flaky(photo: File) -> int:
            if self.broken:
                raise Fail("The lamp is out.")
            return len(photo.data)

        @app.agent
        async def repeat(value: dict):
            return value

        @app.agent
        async def caption(ctx: Context) -> str:
            return await ctx.model("What is it?", files=await ctx.files())

        @app.playbook
        def develop(plan: Plan, photo: File):
            first = plan.step("first", skills="inspect", input={"photo": photo})
            return plan.step("second", skills="inspect", input={"photo": first})

        app.model_agent("helper", instructions="Help.", tools=[weigh, snap], recall=0)


def calling(tool, **arguments):
    return {"steps": [{"id": "call", "tool": tool, "input": arguments}]}

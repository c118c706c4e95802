"""A stream whose worker is killed."""

from jitney import connect
from tests.streaming.reading import watching
from tests.support.crew import Crew

APP = """
import asyncio
from pathlib import Path

from jitney import App, Context

app = App("talk")


@app.agent()
async def talk(ctx: Context) -> None:
    await ctx.emit("One ")
    while not Path(__file__).with_name("go").exists():
        await asyncio.sleep(0.02)
    await ctx.emit("two")
"""


async def test_after_a_worker_is_killed_no_text_is_shown_twice(sqlite_backend, tmp_path):
    (app := tmp_path / "talk.py").write_text(APP)
    with Crew(tmp_path, sqlite_backend | {"lease_seconds": 2}, app=app) as crew:
        crew.launch("supervisor")
        worker = crew.launch("worker")
        await worker.ready()
        async with connect(**sqlite_backend) as client, watching(await client.submit(skills="talk")) as screen:
            await screen.shows("One ")
            worker.kill()
            (tmp_path / "go").touch()
            crew.launch("worker")

    assert screen.text == "One two" and screen.of("reset")
    assert all("One two".startswith(text) for text in screen.ever)

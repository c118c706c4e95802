"""A stream on a terminal, and on the console's task page."""

from playwright.async_api import expect

from tests.cli.shell import Shell
from tests.streaming.test_emit import client as client
from tests.streaming.test_emit import speak
from tests.streaming.test_emit import studio as studio
from tests.web.browser import browser_page
from tests.web.rig import web_role

APP = """
import asyncio
from pathlib import Path

from jitney import App, Context

app = App("shop")


@app.agent()
async def talk(ctx: Context) -> str:
    await ctx.emit({"id": 1, "name": "find_order", "state": "done"}, kind="tool")
    await ctx.emit("So far \\x1b[2J so good")
    while not Path("go").exists():
        await asyncio.sleep(0.02)
    return "All done"
"""


async def test_jitney_run_shows_the_stream_as_text_while_the_step_runs(tmp_path):
    with Shell(tmp_path, APP) as shell:
        process = shell.start("run", "--skills", "talk", terminal=True)
        await process.shows("so good")
        assert "✓ find_order" in process.output and "\x1b[2J" not in process.raw
        (tmp_path / "go").touch()
        assert await process.exit_code() == 0
        assert process.output.rstrip().endswith("All done")


async def test_the_task_page_shows_the_stream_as_text_and_never_twice(studio, client, sqlite_backend):
    task = await speak(client, "<b>One</b> ", {"progress": 0.4}, "#fail", "!", "two", "#end")
    async with web_role(sqlite_backend) as url, browser_page() as page:
        await page.goto(f"{url}/#/tasks/{task.id}")
        await expect(page.locator(".output .prose")).to_have_text("<b>One</b> ")
        await expect(page.locator(".output")).to_contain_text("0.4")
        studio.gates["#fail"].set()
        await expect(page.locator(".output .prose")).to_have_text("<b>One</b> two")
        studio.gates["#end"].set()
        await expect(page.get_by_text("spoken").first).to_be_visible()
        await expect(page.locator(".output .prose")).to_have_text("<b>One</b> two")

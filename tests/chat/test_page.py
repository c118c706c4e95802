"""The console's chat page, in a real browser."""

import re
from pathlib import Path

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.chat import studio
from tests.web.browser import browser_page, button, sign_in
from tests.web.rig import TOKENS, web_role

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with browser_page() as page:
        yield page


async def say(page, text):
    await expect(button(page, "Send")).to_be_enabled()
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")
    await expect(page.locator(".mine .bubble").last).to_have_text(text)
    return page.locator(".theirs").last


async def test_a_tenants_user_reads_streams_answers_questions_and_exchanges_files(page, gate, sqlite_backend, tmp_path):
    crew = studio.app.embedded(tmp_path, **sqlite_backend)
    async with crew as client, web_role(sqlite_backend, tokens=TOKENS, requests_per_second=10_000) as url:
        await sign_in(page, f"{url}/#/chat", "acme")
        await page.get_by_label("Skills").fill("talk")

        reply = await say(page, "write")
        await expect(reply).to_have_text("find_orderA false start")
        await page.reload()
        await expect(reply).to_have_text("find_orderA false start")
        gate("reset").touch()
        await expect(reply.locator(".bubble")).to_have_text(f"Second {studio.NASTY}")
        gate("end").touch()
        await expect(reply.locator(".bubble")).to_have_text(f"Second {studio.NASTY} thoughts")
        await say(page, studio.NASTY)
        await expect(reply).to_contain_text(f"acme said {studio.NASTY} in turn 2")
        await expect(await say(page, "fail")).to_contain_text(f"It went off. {studio.NASTY}")
        assert await page.locator("main img, main script").count() == 0

        await say(page, "shirt")
        await expect(reply.locator(".bubble")).to_have_text(["We have two sizes.", "Which size?"])
        await button(reply, "small").click()
        await expect(reply.locator(".bubble")).to_have_text(["Sewing a small one"])
        await button(page, "Stop").click()
        await expect(reply.locator(".bubble")).to_have_text(["Sewing a small one", re.compile("The user stopped it")])
        assert [(task.text, task.tenant) for task in await client.tasks(state="cancelled")] == [("shirt", "acme")]

        files = [{"name": name, "mimeType": "text/html", "buffer": b"<b>hi"} for name in ("<i>.html", "other.html")]
        await page.locator("[type=file]").set_input_files(files)
        await button(page, "other.html").click()
        await say(page, "shout")
        await expect(reply.locator(".bubble")).to_have_text("Here it is")
        async with page.expect_download() as download:
            await button(reply, ".loud <i>.html").click()
        assert Path(await (await download.value).path()).read_bytes() == b"<B>HI"
        await page.locator("[type=file]").set_input_files(files)
        await button(page, "Send").click()
        await expect(reply).to_contain_text("acme said Attached.")

        await expect(await say(page, "boss")).to_contain_text("This waits for an operator. May we?")
        await page.get_by_role("link", name="Open the reviews").click()
        await button(page, "Yes").click()
        await page.get_by_role("link", name="Chat").click()
        await expect(reply).to_contain_text("The boss says True")

        await say(page, "log in")
        await page.get_by_label("Secret").fill(studio.PASSWORD)
        await page.keyboard.press("Enter")
        await expect(reply).to_contain_text("It has 17 characters")
        assert "horse" not in await page.content() + await page.evaluate("sessionStorage.chat") + str(
            await client.tasks()
        )

        await button(page, "New conversation").click()
        await expect(await say(page, "hi")).to_contain_text("in turn 1")
        await button(page, "Sign out").click()
        await sign_in(page, f"{url}/#/chat", "globex")
        await expect(page.get_by_text("Say something")).to_be_visible()


async def test_a_write_waits_for_a_yes_and_a_message_that_is_sent_again_counts_once(
    page, gate, sqlite_backend, tmp_path
):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    async with studio.app.embedded(tmp_path, **sqlite_backend) as client, web_role(sqlite_backend) as url:
        await page.goto(f"{url}/#/chat")
        reply = await say(page, "Refund $20")
        await button(reply, "No").click()
        await expect(reply).to_contain_text("did not confirm")

        await page.route("**/api/v1/tasks", lose_the_answer, times=1)
        await expect(await say(page, "Refund $30")).to_contain_text("The server does not answer")
        await button(reply, "Send again").click()
        await expect(reply).to_contain_text("(amount=30)")
        await button(reply, "Yes").click()
        await expect(reply).to_contain_text("Paid 30")
        assert gate("paid").read_text() == "30\n"
        assert [task.text for task in await client.tasks()] == ["yes", "Refund $30", "no", "Refund $20"]

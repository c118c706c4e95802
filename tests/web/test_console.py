"""The console in a real browser."""

import asyncio
import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from jitney.loading import load_app
from tests.examples.test_support_desk import DESK, rows
from tests.web.browser import browser_page, button, sign_in
from tests.web.rig import TOKENS, web_role

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with browser_page() as page:
        yield page


async def submit(page, text):
    await page.get_by_role("navigation", name="Pages").get_by_text("Tasks").click()
    await button(page, "New task").click()
    await page.get_by_label("Request").fill(text)
    await button(page, "Submit").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(text)
    return page.url.rpartition("/")[2]


async def test_on_the_desk_a_person_submits_watches_approves_reprioritises_and_cancels(
    page, sqlite_backend, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHOP_DB", str(shop := tmp_path / "shop.db"))
    desk = load_app(str(DESK / "desk.py"))
    async with desk.embedded(tmp_path, **sqlite_backend) as client, web_role(sqlite_backend, tokens=TOKENS) as url:
        await sign_in(page, url, "stranger")
        await expect(page.get_by_role("alert")).to_contain_text("not known")
        await sign_in(page, url, "ana")
        await expect(page.get_by_text("No tasks yet")).to_be_visible()

        unwanted = await submit(page, "Please refund order A-1045")
        await expect(page.locator(".node", has_text="tool refund")).to_contain_text("Review")
        await expect(page.locator(".timeline")).to_contain_text(re.compile("Assigned to clerk.*mostly on skill"))
        await page.locator(".crumbs a").click()
        await button(page, f"Priority {unwanted}").click()
        await page.get_by_role("spinbutton").fill("7")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("cell", name="7", exact=True)).to_be_visible()
        await button(page, f"Cancel {unwanted}").click()
        await button(page, "Cancel the task").click()
        await expect(page.locator("tbody .badge")).to_have_text("Cancelled")
        status = await client.task(unwanted).status()
        assert (status.state, status.priority) == ("cancelled", 7)

        await submit(page, "I want a refund for order A-1045")
        await expect(page.locator(".review pre")).to_have_text(re.compile(r'"order_id": "A-1045",\s+"amount": 420'))
        assert rows(shop, "SELECT * FROM refunds") == []
        await button(page, "Approve").click()
        await expect(page.locator(".prose")).to_contain_text("refunded $420.00")
        await expect(page.locator(".timeline")).to_contain_text("Approved by ana")
        assert rows(shop, "SELECT * FROM refunds") == [("A-1045", 420)]

        for name, text in (("Workers", "librarian"), ("Tools", "Closed"), ("Dead letters", "No dead letters")):
            await page.get_by_role("link", name=name).click()
            await expect(page.get_by_role("main")).to_contain_text(text)
        await button(page, "Normal service").click()
        await page.get_by_role("combobox").select_option("2")
        await button(page, "Set level").click()
        await expect(page.locator("#banners")).to_contain_text(re.compile("A component is down.*ana"))
        await page.get_by_role("link", name="Memory").click()
        await page.get_by_role("searchbox").fill("is there a warranty?")
        await page.keyboard.press("Enter")
        await expect(page.locator(".hits li").first).to_contain_text("two-year warranty")


async def test_a_sender_confirms_a_guess(page, shop, sqlite_backend, tmp_path):
    async with shop.app.embedded(tmp_path, **sqlite_backend), web_role(sqlite_backend, tokens=TOKENS) as url:
        await sign_in(page, url, "sender")
        await submit(page, "Did I get my money back?")
        await expect(page.locator(".review")).to_contain_text(re.compile("Confirmation.*pay_back.*it is a question"))
        assert not shop.refunds
        await button(page, "Go ahead").click()
        await expect(page.locator(".timeline")).to_contain_text("Approved by sender")


async def test_text_stays_text_and_a_reviewer_sees_every_digit(page, shop, sqlite_backend, tmp_path):
    @shop.app.tool(needs_approval="true")
    def wire(account: int, note: str) -> str:
        return note

    task_id = "<b>a/b</b> 50%?#"
    async with shop.app.embedded(tmp_path, **sqlite_backend) as client, web_role(sqlite_backend) as url:
        step = {"id": "pay", "tool": "wire", "input": {"account": 2**62 + 1, "note": f"{MARKUP}\u202e"}}
        await client.submit(MARKUP, task_id=task_id, plan={"steps": [step]}, tenant=MARKUP, labels={MARKUP: MARKUP})
        await page.goto(url)
        await expect(page.locator("tbody")).to_contain_text(MARKUP)
        assert await page.locator("main img, main script").count() == 0
        await page.keyboard.press("j")
        await page.keyboard.press("Enter")
        await expect(page.locator(".review pre")).to_contain_text(re.compile(rf"{2**62 + 1}[\s\S]*\\u202e"))
        await button(page, "Approve").click()
        await expect(page.locator(".prose")).to_contain_text(MARKUP)
        assert await page.locator("main img, main script").count() == 0
        assert await page.title() == f"{task_id} · Jitney"
        await page.goto(f"{url}/#/tasks/50%")
        await expect(page.get_by_role("main")).to_contain_text("There is no task '50%'")


async def test_a_viewer_finds_the_stuck_step_among_a_thousand_and_cannot_steer(page, shop, sqlite_backend, tmp_path):
    steps = [
        {"id": f"s{n}", "skills": "hold" if n == 700 else "echo", "after": ["s700"] * (n != 700)} for n in range(1_000)
    ]
    async with shop.app.embedded(tmp_path, **sqlite_backend) as client, web_role(sqlite_backend, tokens=TOKENS) as url:
        await client.submit(task_id="big", plan={"steps": steps})
        await asyncio.wait_for(shop.holding.wait(), 60)
        await sign_in(page, f"{url}/#/tasks/big", "viewer")
        await expect(page.locator(".map button")).to_have_count(1_000)
        await expect(page.locator(".steps tbody tr").first).to_contain_text(re.compile("s700.*Running"))
        await page.get_by_role("searchbox").fill("s999")
        await button(page.locator(".steps"), "s999").click()
        await expect(page.locator(".node b")).to_have_text(["s700", "s999"])
        assert await button(page, "Cancel").count() == 0

        await page.get_by_role("searchbox").focus()
        await client.task("big").cancel()
        await expect(page.locator(".titled .badge")).to_have_text("Cancelled")
        await expect(page.get_by_role("searchbox")).to_be_focused()
        await expect(page.get_by_role("searchbox")).to_have_value("s999")
    await expect(page.locator("#banners")).to_contain_text("may be out of date")

"""What the console's pages say and keep, in a real browser."""

import re
from contextlib import suppress
from unittest.mock import patch

import pytest
import pytest_asyncio
from playwright.async_api import expect

from jitney import Context, Fail, Plan, TaskFailed
from jitney.roles import run_roles
from jitney_core.crew.health import fault_of
from jitney_core.settings import load_settings
from tests.support.severable import Severable
from tests.support.waiting import until
from tests.web.browser import DESK, PHONE, browser_page, button, sign_in
from tests.web.rig import TOKENS, web_role

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGES = ("tasks", "reviews", "schedules", "workers", "tools", "memory", "dead-letters")
OUT_OF_REACH = """() => [...document.querySelectorAll("#side a, #side button, main button, main input")]
  .filter((it) => it.getBoundingClientRect().right > innerWidth && !it.closest(".graph")).map((it) => it.outerHTML)"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with browser_page() as page:
        yield page


@pytest_asyncio.fixture(loop_scope="module")
async def site(page, sqlite_backend):
    async with web_role(sqlite_backend) as url:
        await page.set_viewport_size(DESK)
        yield f"{url}/#"


@pytest_asyncio.fixture(loop_scope="module")
async def crew(shop, sqlite_backend, tmp_path):
    @shop.app.tool(once="order")
    def ship(order: int) -> str:
        return "shipped"

    @shop.app.agent(capacity=64)
    async def sender(number: int):
        if number == 37:
            raise Fail("no such address")

    @shop.app.playbook
    def mail(plan: Plan):
        return plan.step("send", skills="sender", each=list(range(200)), input={"number": plan.item})

    @shop.app.playbook(schedule="0 0 29 2 *")
    def mail_none(plan: Plan):
        return plan.step("send", skills="sender", input={"number": 1})

    @shop.app.playbook
    def mail_some(plan: Plan):
        return plan.step("send", skills="sender", each=list(range(200)), input={"number": plan.item}, optional=True)

    async with shop.app.embedded(tmp_path, **sqlite_backend) as client:
        yield client


def calling(tool, **arguments):
    return {"steps": [{"id": "call", "tool": tool, "input": arguments}]}


async def refuse_a_record(client):
    for text in ("first", "Возврат"):
        await client.submit(text, task_id="p1", skills="echo")
    await until(client.dead_letters.list)


async def test_the_timeline_says_what_was_not_called_or_reused_or_left_in_doubt(page, site, crew):
    for task_id, amount in (("rejected", 500), ("doubted", 13)):
        await crew.submit(task_id=task_id, plan=calling("refund", amount=amount))
        await (await until(lambda id=task_id: crew.reviews.list(task_id=id)))[0].reject()
    for task_id in ("first", "second"):
        await (await crew.submit(task_id=task_id, plan=calling("ship", order=1))).result(30)
    await crew.tools.switch("ship", "off")
    await crew.submit(task_id="off", plan=calling("ship", order=2))

    timeline = page.locator(".timeline")
    for task_id, said in {
        "rejected": "Not called: refund.*rejected the call",
        "doubted": "Left in doubt: refund.*may have written",
        "second": "Reused the result of task first",
        "off": "Not called: ship.*switched",
    }.items():
        await page.goto(f"{site}/tasks/{task_id}")
        await expect(timeline).to_contain_text(re.compile(said))
        assert not re.search("Called|wrote", await timeline.text_content())
    await page.goto(f"{site}/tasks/first")
    await expect(timeline).to_contain_text(re.compile("Called ship.*wrote"))


@pytest.mark.parametrize("playbook", ["mail", "mail_some"])
async def test_the_failed_item_of_a_large_each_is_named_counted_and_listed(page, site, crew, playbook):
    with suppress(TaskFailed):
        await (await crew.submit(task_id="t", playbook=playbook)).result(120)
    await page.goto(f"{site}/tasks/t")
    await expect(button(page.locator("main .banner"), "send[37]")).to_be_visible()
    await expect(page.locator(".node")).to_contain_text("1 of 200 steps failed")
    await expect(page.locator(".node")).not_to_have_attribute("data-tone", "succeeded")
    failure = page.locator(".timeline li", has_text=re.compile(r"send\[37\]Failed.*no such address"))
    await expect(failure).to_be_visible()
    await page.locator(".node").click()
    await expect(button(page, "step: send")).to_be_visible()
    await expect(failure).to_be_visible()


async def test_a_task_says_that_it_waits_for_a_service_a_rate_limit_or_a_supervisor(page, site, shop, sqlite_backend):
    @shop.app.tool(effect="read", rate="1/hour")
    def quote() -> int:
        return 7

    @shop.app.agent
    async def buyer(ctx: Context):
        return [await ctx.call(quote), await ctx.call(quote)]

    settings, reason = load_settings(**sqlite_backend, lease_seconds=2, drain_seconds=0), page.locator("main .banner")
    async with run_roles(shop.app, ["worker"], settings) as running:
        async with run_roles(shop.app, ["supervisor"], settings):
            task = await running.client.submit(skills="buyer")

            async def is_shown(words):
                async def is_the_reason():
                    return words in (await task.status()).reason

                await until(is_the_reason)
                await page.goto("about:blank")  # Sooner than waiting for the page to ask again.
                await page.goto(f"{site}/tasks/{task.id}")
                await expect(reason).to_contain_text(words)

            await is_shown("No tools service is running")
            async with run_roles(shop.app, ["tools"], settings):
                await is_shown("Waiting for the rate limit of tool 'quote'")
        await is_shown("No supervisor is running")


async def test_a_schedule_is_paused_and_run_by_hand(page, site, crew):
    await page.goto(f"{site}/schedules")
    await button(page, "Pause").click()
    await expect(page.locator(".schedules .badge")).to_have_text("Paused")
    await button(page, "Run now").click()
    await expect(page.get_by_role("dialog")).to_contain_text("If an earlier run is open, this one is skipped.")
    await button(page.get_by_role("dialog"), "Run now").click()
    await expect(page.get_by_role("main")).to_contain_text(re.compile("Key.*schedule:.*mail_none"))
    [run] = await crew.tasks()
    assert "@manual-" in run.id


async def test_a_dead_letter_is_decoded_and_says_what_came_of_sending_it_again(page, site, crew):
    await refuse_a_record(crew)
    await page.goto(f"{site}/dead-letters")
    await page.locator(".dead-letters .link").click()
    await expect(page.locator("pre")).to_contain_text('"task_description": "Возврат"')

    rows = page.locator(".dead-letters tr[key]")
    await button(rows, "Send again").click()
    await page.keyboard.press("Enter")
    await expect(rows.nth(1)).to_contain_text(re.compile("Sent again just now by .*Refused again"))
    await expect(rows.first).not_to_contain_text("Sent again")

    await button(rows.first, "Send again").click()
    await page.get_by_label("New task id").fill("p2")
    await page.keyboard.press("Enter")
    await expect(rows.first).to_contain_text("as task p2")
    await crew.task("p2").result(30)
    assert (await crew.dead_letters.list())[0].resent.refused_as is None


async def test_a_viewer_gets_no_reason_of_a_letter_and_a_tenant_none_of_the_level(page, crew, sqlite_backend):
    await refuse_a_record(crew)
    await crew.set_degradation(1, reason="globex is over budget")
    async with web_role(sqlite_backend, tokens=TOKENS) as url:
        await sign_in(page, f"{url}/#/dead-letters", "viewer")
        await page.locator(".dead-letters .link").click()
        await expect(page.locator("pre")).to_contain_text("operators only")
        assert not re.search("p1|Возврат", await page.get_by_role("main").text_content())
        await button(page, "Sign out").click()
        await sign_in(page, url, "acme")
        await expect(page.locator("#banners")).to_have_text("Level 1: Under load")


async def test_every_page_names_the_roles_that_are_absent(page, site, shop, sqlite_backend):
    settings = load_settings(**sqlite_backend)
    async with run_roles(shop.app, ["worker"], settings):
        async with run_roles(shop.app, ["supervisor", "tools"], settings):
            await page.goto(f"{site}/tasks")
            await expect(page.locator("#banners")).to_contain_text("No memory process is running")
        for name in PAGES:
            await page.goto(f"{site}/{name}")
            await expect(page.locator("#banners")).to_contain_text("No supervisor, tools, or memory process")
            await expect(page.locator(".level")).to_have_text("3 roles absent")


async def test_a_role_that_is_cut_off_is_absent_until_it_reaches_its_store_again(page, site, shop, sqlite_backend):
    settings = load_settings(**sqlite_backend, lease_seconds=1)
    with patch("jitney.client.direct.transport.open_store", Severable.opener(stores := [])):
        async with run_roles(shop.app, ["tools", "worker"], settings) as running:
            await page.goto(f"{site}/workers")
            await expect(page.locator("#banners")).to_contain_text("No supervisor or memory process")
            stores[0].is_cut = True
            await until(lambda: fault_of(running.health))
            await expect(page.locator("#banners")).to_contain_text("No supervisor, tools, or memory process")
            stores[0].is_cut = False
            await expect(page.locator("#banners")).to_contain_text("No supervisor or memory process")


async def test_a_server_that_falls_silent_is_reported_until_it_answers_again(page, site, crew):
    await page.goto(f"{site}/tasks")
    await expect(page.locator(".level")).to_have_text("Normal service")
    await page.route("**/api/**", lambda route: None)  # The request is neither answered nor refused.
    await expect(page.locator("#banners")).to_have_text("The server does not answer. What you see may be out of date.")
    await expect(page.locator(".level")).to_have_text("State unknown")
    await page.get_by_role("link", name="Workers").click()
    await expect(page.locator("#banners")).to_contain_text("does not answer")
    await page.unroute_all()
    await expect(page.locator(".level")).to_have_text("Normal service")


async def test_memory_hits_name_their_tenant_go_with_it_and_come_back_with_the_address(page, site, crew):
    await crew.memory.remember("Kettles have a two-year warranty.", tenant="acme")
    await page.goto(f"{site}/memory")
    await page.get_by_label("Tenant").fill("acme")
    await page.get_by_role("searchbox").fill("kettle warranty")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("main")).to_contain_text(re.compile("tenant acme.*two-year"))
    await page.get_by_label("Tenant").fill("globex")
    await expect(page.locator(".hits")).to_have_count(0)

    await page.get_by_role("link", name="Workers").click()
    await page.go_back()
    await expect(page.get_by_role("main")).to_contain_text(re.compile("tenant acme.*two-year"))
    await page.get_by_label("Scope").fill("x" * 5_000)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("main")).to_contain_text("The search failed")
    await expect(page.locator(".hits")).to_have_count(0)


async def test_back_and_the_breadcrumb_return_to_the_search_and_the_page(page, site, crew):
    for task in [await crew.submit(f"parcel {number}", skills="echo") for number in range(52)]:
        await task.result(60)
    await crew.submit(task_id="asks", skills="count")
    await page.goto(f"{site}/tasks")
    await page.get_by_role("searchbox").fill("parcel")
    await expect(page.locator("tbody")).not_to_contain_text("asks")
    await button(page, "Older").click()
    for go_back in (page.go_back, page.locator(".crumbs a").click):
        await expect(page.locator(".tasks tbody tr")).to_have_count(2)
        await page.locator("[data-row]").first.click()
        await expect(page.locator(".crumbs")).to_be_visible()
        await go_back()
        await expect(page.locator(".pager")).to_contain_text("Page 2")
        await expect(page.get_by_role("searchbox")).to_have_value("parcel")

    await page.goto(f"{site}/reviews")
    await page.get_by_placeholder("Search reviews").fill("How Many")
    await page.get_by_role("link", name="asks", exact=True).click()
    await expect(page.locator(".crumbs")).to_be_visible()
    await page.go_back()
    await expect(page.get_by_role("searchbox")).to_have_value("How Many")


async def test_rows_keep_their_places_while_the_pointer_is_on_their_buttons(page, site, crew):
    await crew.submit(task_id="aimed", skills="count")
    await page.goto(f"{site}/tasks")
    await button(page, "Cancel aimed").hover()
    await (await crew.submit(task_id="newer", skills="echo")).result(30)
    await crew.task("aimed").set_priority(7)
    await expect(page.get_by_role("cell", name="7", exact=True)).to_be_visible()
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.mouse.move(0, 0)
    await expect(page.locator("tbody tr")).to_have_count(2)


async def test_on_a_phone_the_menu_and_every_button_are_in_reach(page, site, crew):
    await refuse_a_record(crew)
    await crew.submit("word " * 60, task_id="t" * 100, plan=calling("refund", amount=13), tenant="n" * 100)
    await until(crew.reviews.list)
    await page.set_viewport_size(PHONE)
    for name in (*PAGES, f"tasks/{'t' * 100}"):
        await page.goto(f"{site}/{name}")
        await page.reload()
        await expect(page.locator("main .card").first).to_be_visible()
        await expect(page.locator(".level")).to_be_visible()
        if name == "schedules":
            await expect(button(page, "Run now")).to_be_visible()
        assert await page.evaluate(OUT_OF_REACH) == [], name
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], name


async def test_a_waiting_task_says_what_for_and_can_be_sent_it(page, site, crew):
    returns = {"type": "object", "properties": {"carrier": {"type": "string"}, "boxes": {"type": "integer"}}}
    step = {"id": "parcel", "wait_for": "delivered", "returns": returns, "timeout": 3_600}
    task = await crew.submit(plan={"steps": [step]})
    await page.goto(f"{site}/tasks/{task.id}")
    await expect(page.locator("main")).to_contain_text(re.compile(r"Waiting for signal 'delivered' until \d{4}-"))
    await expect(page.locator(".timeline")).to_contain_text("Began to wait")
    await button(page, "Signal").click()
    await page.get_by_label("Name").fill("lost")
    await page.get_by_label("Value").fill("Any text")
    await button(page, "Send the signal").click()
    await expect(page.locator(".timeline")).to_contain_text(re.compile("Signal lost sent"))

    await button(page, "Signal").click()
    await expect(page.get_by_label("Name")).to_have_value("delivered")
    await page.get_by_label("Carrier").fill("DHL")
    await page.get_by_label("Boxes").fill("2")
    await button(page, "Send the signal").click()
    await expect(page.locator(".timeline")).to_contain_text("The wait is over")
    assert await task.result(30) == {"carrier": "DHL", "boxes": 2}


async def test_the_timeline_says_behind_whom_a_task_waits_for_its_key(page, site, crew):
    for id in ("first", "second"):
        await crew.submit(task_id=id, key="account-7", plan={"steps": [{"id": "wait", "wait_for": "go"}]})
    await page.goto(f"{site}/tasks/second")
    line = page.locator(".timeline li", has_text="In line for the key account-7")
    await expect(line).to_contain_text("Behind task first.")

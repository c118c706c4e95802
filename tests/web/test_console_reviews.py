"""Deciding in the console, in a real browser."""

import re
from typing import Literal

import pytest
import pytest_asyncio
from playwright.async_api import expect
from pydantic import BaseModel

from jitney import Context
from jitney.client.arguments import login_name
from tests.support.waiting import until
from tests.web.browser import DESK, PHONE, browser_page, button
from tests.web.rig import web_role

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Where a part of an element's text is drawn.
LEFT_EDGE = """(element, part) => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(part));
  const [range, at] = [new Range(), walker.currentNode.data.indexOf(part)];
  range.setStart(walker.currentNode, at);
  range.setEnd(walker.currentNode, at + part.length);
  return range.getBoundingClientRect().left;
}"""


class Parcel(BaseModel):
    carrier: Literal["post", "courier"]
    boxes: int
    insured: bool
    note: str | None = None


SHAPES = {"bool": bool, "parcel": Parcel, "int": int, "float": float}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def page():
    async with browser_page(has_touch=True) as page:
        yield page


@pytest_asyncio.fixture(loop_scope="module")
async def crew(page, shop, sqlite_backend, tmp_path):
    @shop.app.agent
    async def asker(ctx: Context, shape: str):
        return await ctx.ask("Ship it today?", returns=SHAPES.get(shape))

    @shop.app.tool(needs_approval="true")
    def wire(legs: list) -> str:
        return "sent"

    @shop.app.tool
    def release(room: int) -> None:
        pass

    @shop.app.tool(undo=release)
    def book(room: int) -> None:
        raise RuntimeError("The line went dead.")

    async with shop.app.embedded(tmp_path, **sqlite_backend) as client, web_role(sqlite_backend) as url:
        await page.set_viewport_size(DESK)
        await page.goto(f"{url}/#/reviews")
        yield client


async def refund(client, amount):
    plan = {"steps": [{"id": "pay", "tool": "refund", "input": {"amount": amount}}]}
    task = await client.submit(task_id=f"t{amount}", plan=plan)
    await until(lambda: client.reviews.list(task_id=task.id))
    return task


async def centre(locator):
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def answers(task):
    return [event.data["answer"] async for event in task.events() if event.kind == "review_answered"]


async def test_a_write_in_doubt_has_no_easy_choice_and_runs_again_only_once_confirmed(page, crew, shop):
    await refund(crew, 13)
    choices = page.locator(".choices button")
    await expect(choices).to_have_text(["Record its result", "Leave it in doubt", "Run it again"])
    assert await page.locator(".review .primary").count() == 0

    await choices.last.press("Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("it will happen twice")
    await page.keyboard.press("Enter")
    await button(page.get_by_role("dialog"), "Run it again").click()
    await expect(page.locator("dialog :invalid[type=checkbox]")).to_be_focused()
    assert len(shop.refunds) == 1
    await page.keyboard.press("Space")
    await page.keyboard.press("Enter")
    await until(lambda: len(shop.refunds) == 2)


async def test_without_tokens_a_decision_has_the_login_name_or_one_that_was_given(page, crew):
    first = await refund(crew, 200)
    await button(page.get_by_label("Approval for t200"), "Approve").click()
    assert await answers(first) == [{"verdict": "approved", "by": login_name()}]

    await button(page, login_name()).click()
    await page.get_by_label("Your name").fill("Bo")
    await page.keyboard.press("Enter")
    second = await refund(crew, 300)
    await page.get_by_role("link", name="t300").click()
    await button(page, "Cancel").click()
    await button(page, "Cancel the task").click()
    assert [event.data["by"] async for event in second.events() if event.kind == "cancel_requested"] == ["Bo"]


@pytest.mark.parametrize("size", [DESK, PHONE])
async def test_a_settled_card_keeps_its_place_whoever_settles_it(page, crew, shop, size):
    await page.set_viewport_size(size)
    tasks = [await refund(crew, amount) for amount in (200, 300, 400)]
    approve, cards = button(page, "Approve"), page.locator(".review")
    await expect(approve).to_have_count(3)
    await expect(approve.first).to_be_enabled()
    places = [await centre(approve.nth(at)) for at in range(3)]

    await page.touchscreen.tap(*places[0])
    await expect(cards.first).to_contain_text("You chose “Approve”")
    await page.touchscreen.tap(*places[0])
    await (await crew.reviews.list(task_id="t300"))[0].reject()
    await expect(cards.nth(1)).to_contain_text("No longer open")
    await page.mouse.click(*places[1])
    assert [await centre(approve.nth(at)) for at in range(3)] == places

    await tasks[0].result(30)
    await button(page, "Clear settled").click()
    await expect(cards).to_have_count(1)
    assert ([it.task_id for it in await crew.reviews.list()], shop.refunds) == (["t400"], [("", 200)])


async def test_a_button_that_has_just_moved_takes_no_click(page, crew, shop):
    await refund(crew, 200)
    await expect(button(page, "Approve")).to_be_enabled()
    # The click is made in the page, in the instant at which a banner pushes the card down.
    await page.evaluate("""() => new MutationObserver((_, observer) => {
      observer.disconnect();
      document.querySelector(".choices button").dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true }));
    }).observe(document.getElementById("banners"), { childList: true })""")
    await crew.set_degradation(1, reason="a drill")
    await expect(page.locator("#banners")).to_contain_text("a drill")
    await button(page, "Reject").click()
    await button(page.get_by_role("dialog"), "Reject").click()
    assert ([it["verdict"] for it in await answers(crew.task("t200"))], shop.refunds) == (["rejected"], [])


@pytest.mark.parametrize("account", ["C-7\u202e", "C-7\u2067", "C-7\u200f", "שלום"])
async def test_an_argument_cannot_reorder_the_question(page, crew, account):
    await crew.submit(plan={"steps": [{"id": "pay", "tool": "wire", "input": {"legs": [account, [9001], [77]]}}]})
    await button(page, "Reject").click()
    for question in (page.locator(".review > p"), page.locator("dialog p").first):
        assert not re.search("[\u202e\u2067\u200f]", await question.text_content())
        edges = [await question.evaluate(LEFT_EDGE, part) for part in (account[:3], "90", "01", "77")]
        assert edges == sorted(edges)


@pytest.mark.parametrize(("shape", "word"), [("bool", "No"), ("bool", "Yes"), ("any", "No")])
async def test_yes_and_no_give_booleans(page, crew, shape, word):
    task = await crew.submit(skills="asker", parameters={"shape": shape})
    await button(page, word).click()
    assert await task.result(30) is (word == "Yes")


async def test_a_question_gets_a_form_that_fits_its_type_by_keyboard_alone(page, crew):
    task = await crew.submit(skills="asker", parameters={"shape": "parcel"})
    await expect(page.locator(".review")).to_be_visible()
    for key in ("j", "Tab", "Enter", "c", "Tab", "3", "Tab", "n", "Tab", "Enter"):
        await page.keyboard.press(key)
    assert (await answers(task))[0]["value"] == {"carrier": "courier", "boxes": 3, "insured": False}

    await button(page, "Clear settled").click()
    task = await crew.submit(skills="asker", parameters={"shape": "int"})
    await button(page, "Answer").click()
    await page.get_by_label("Value").fill(str(2**62 + 1))
    await page.keyboard.press("Enter")
    assert await task.result(30) == 2**62 + 1


async def book_in_doubt(client):
    task = await client.submit(plan={"steps": [{"id": "stay", "tool": "book", "input": {"room": 9}}]})
    await until(client.reviews.list)
    return task


async def test_a_card_follows_its_task_into_undoing_and_an_older_dialog_is_refused(page, crew):
    task = await book_in_doubt(crew)
    await button(page, "Run it again").click()
    await task.cancel()
    await expect(page.locator(".choices")).to_contain_text("It did not happen")
    dialog = page.get_by_role("dialog")
    await dialog.get_by_role("checkbox").check()
    await button(dialog, "Run it again").click()
    await expect(dialog).to_contain_text("The choices have changed")
    await button(dialog, "Back").click()

    await page.get_by_role("link", name=task.id).click()
    await expect(page.locator("main .banner")).to_contain_text("Then it ends as cancelled.")
    await expect(button(page, "Cancel")).to_have_count(0)
    await button(page, "It did not happen").press("Enter")
    await button(dialog, "It did not happen").click()
    assert [answer["verdict"] for answer in await answers(task)] == ["approved"]


async def test_a_tool_that_returns_nothing_is_settled_without_a_value(page, crew):
    task = await book_in_doubt(crew)
    await button(page, "Record its result").click()
    await expect(page.get_by_label("Value")).to_have_count(0)
    await button(page.get_by_role("dialog"), "Record its result").click()
    assert await task.result(30) is None


async def test_a_decimal_comma_is_refused_and_never_dropped(page, crew):
    task = await crew.submit(skills="asker", parameters={"shape": "float"})
    await button(page, "Answer").click()
    await page.keyboard.type("12,50\n")
    await expect(page.locator("dialog input:invalid")).to_have_value("12,50")
    await page.get_by_label("Value").fill("12.50")
    await page.keyboard.press("Enter")
    assert await task.result(30) == 12.5


async def test_a_failed_undo_is_named_and_undone_by_hand_only_once_confirmed(page, crew):
    await crew.tools.switch("release", "off")
    task = await book_in_doubt(crew)
    await task.cancel()
    [doubt] = await crew.reviews.list()
    await doubt.answer(None)
    await button(page.get_by_role("article", name="Failed undo"), "It was undone by hand").press("Enter")
    await button(page.get_by_role("dialog"), "It was undone by hand").click()
    assert (await answers(task))[-1]["value"] is True

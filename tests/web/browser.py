"""The system's own Chromium, driven by Playwright."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.servers import Unavailable
from tests.web.rig import secret

PHONE = {"width": 390, "height": 844}
DESK = {"width": 1440, "height": 900}

_NAMES = ("chromium", "chromium-browser", "google-chrome")


@asynccontextmanager
async def browser_page(**options):
    """It fails if a page throws, breaks its own content policy, or asks any other server for anything."""
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if not program:
        raise Unavailable(f"The console's tests need one of {', '.join(_NAMES)} on PATH.")
    expect.set_options(timeout=30_000)
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        page = await browser.new_page(**{"viewport": DESK} | options)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        try:
            yield page
        finally:
            await browser.close()
            assert faults == []


async def sign_in(page, url, name):
    await page.goto(url)
    await page.get_by_label("Token").fill(secret(name))
    await page.keyboard.press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)

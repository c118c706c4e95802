"""The system's own Chromium, driven by Playwright."""

import asyncio
import atexit
import shutil
from contextlib import asynccontextmanager
from functools import cache

from playwright.async_api import async_playwright, expect

from tests.support.servers import Unavailable
from tests.support.servers.process import HOST, ServerProcess
from tests.web.rig import secret

PHONE = {"width": 390, "height": 844}
DESK = {"width": 1440, "height": 900}

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OPTIONS = """
    --headless --no-sandbox --no-first-run --hide-scrollbars --disable-gpu --disable-quic --disable-extensions
    --disable-background-networking --disable-component-update --disable-dev-shm-usage --disable-back-forward-cache
    --disable-background-timer-throttling --disable-renderer-backgrounding --password-store=basic --no-startup-window
    --blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4
"""


class Chromium(ServerProcess):
    def _command(self):
        program = next(filter(None, map(shutil.which, _NAMES)), None)
        if not program:
            raise Unavailable(f"The console's tests need one of {', '.join(_NAMES)} on PATH.")
        return [program, *_OPTIONS.split(), f"--remote-debugging-port={self.port}", f"--user-data-dir={self.folder}"]

    def _is_ready(self):
        return b"DevTools listening" in self.log.read_bytes()

    def kill(self):
        if self._process:
            self._process.terminate()  # It then ends its children, which write to its folder.
            self._process.wait()


@cache
def _chromium():
    """A start costs more than most tests, so they share one browser. Each page has cookies and storage of its own."""
    chromium = Chromium(None).__enter__()
    atexit.register(chromium.close)
    return chromium


@asynccontextmanager
async def browser_page(**options):
    """It fails if a page throws, breaks its own content policy, or asks any other server for anything."""
    port = (await asyncio.to_thread(_chromium)).port
    expect.set_options(timeout=30_000)
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(f"http://{HOST}:{port}", is_local=True)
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

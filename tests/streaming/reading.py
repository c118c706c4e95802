"""A reader that shows a stream as a chat would."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager

from jitney_core.process.background import stop_tasks
from tests.support.waiting import until


class Screen:
    def __init__(self):
        self.chunks = []
        self.texts = defaultdict(str)
        self.ever = []
        """Each text that was on the screen at some time."""

    @property
    def text(self):
        return "".join(self.texts.values())

    def of(self, kind):
        return [chunk.data for chunk in self.chunks if chunk.kind == kind]

    def show(self, chunk):
        self.chunks.append(chunk)
        if chunk.kind == "reset":
            self.texts[chunk.step] = ""
        elif chunk.kind == "text":
            self.texts[chunk.step] += chunk.data
            self.ever.append(self.text)

    async def read(self, task):
        async with asyncio.timeout(60), aclosing(task.stream()) as chunks:
            async for chunk in chunks:
                self.show(chunk)
        return self

    async def shows(self, text):
        await until(lambda: self.text == text)


@asynccontextmanager
async def watching(task):
    """The block ends when the stream does."""
    screen = Screen()
    reading = asyncio.create_task(screen.read(task))
    try:
        yield screen
        await reading
    finally:
        await stop_tasks(reading)

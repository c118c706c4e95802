"""A model agent with one read, on an embedded crew. Its arguments are the model's URL and the most rounds."""

import sys

import uvloop

from benchmarks.contenders import INSTRUCTIONS, QUESTION, find_order
from jitney import App


async def main(url: str, rounds: int) -> None:
    app = App("rounds")
    app.model_agent("clerk", instructions=INSTRUCTIONS, tools=[app.tool(effect="read")(find_order)], max_rounds=rounds)
    async with app.embedded(".", models={"default": {"url": url, "name": "scripted"}}, log_level="warning") as client:
        await (await client.submit(QUESTION, skills="clerk")).result()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1], int(sys.argv[2])))

"""Jitney's own cost for one round of a model agent, embedded, with a model and a tool that answer at once.

The time includes the HTTP exchange with the scripted model, which shares the process.
"""

import argparse
import asyncio
import statistics
import tempfile
from itertools import pairwise

from jitney import App
from jitney.testing.model import Reply, ScriptedModel

WARM_UP = 10


async def measure(rounds: int, context_tokens: int) -> list[float]:
    app = App("rounds")

    @app.tool(effect="read")
    async def find_order(number: int) -> dict[str, object]:
        return {"order_id": f"A-{number}", "status": "shipped", "total": number * 3}

    total = WARM_UP + rounds
    app.model_agent("clerk", instructions="Check the orders.", tools=[find_order], max_rounds=total + 1)
    script = [*(Reply(calls=[("find_order", {"number": number})]) for number in range(total)), "All have shipped."]
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as folder:
        async with app.embedded(folder, models={"default": model.settings(context_tokens=context_tokens)}) as client:
            await (await client.submit("Has every order shipped?", skills="clerk")).result()
    return [(later.at - earlier.at) * 1_000 for earlier, later in pairwise(model.requests[WARM_UP:])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--context-tokens", type=int, default=32_000)
    arguments = parser.parse_args()
    times = asyncio.run(measure(arguments.rounds, arguments.context_tokens))
    print(f"{len(times)} rounds: median {statistics.median(times):.1f} ms, mean {statistics.mean(times):.1f} ms")

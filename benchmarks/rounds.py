"""The cost of one round of a model agent, with a model and a read that answer at once, beside LangGraph's agent.

A round is the time from one request that the scripted model gets to the next, so it includes the HTTP exchange. Each
agent runs in a process of its own, on SQLite. The two take turns, and a figure is the median of the runs' medians.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from itertools import pairwise

from benchmarks.contenders.lineup import ENVIRONMENT, LINEUP, Entry
from benchmarks.diamond import figure
from benchmarks.tables import head, row
from jitney.testing.model import Reply, ScriptedModel

WARM_UP = 10
_LANGCHAIN = (*LINEUP["langgraph"].requirements, "langchain==1.7.1", "langchain-openai==1.8.11")
AGENTS = {
    "embedded": Entry("Jitney, embedded", "agent_on_jitney", 1),
    "langgraph": Entry("LangGraph, SQLite", "agent_on_langgraph", 1, _LANGCHAIN),
}


def median_round_ms(agent: Entry, rounds: int) -> float:
    total = WARM_UP + rounds
    script = [*(Reply(calls=[("find_order", {"number": number})]) for number in range(total)), "All have shipped."]
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as folder:
        command = [agent.python(), "-m", f"benchmarks.contenders.{agent.module}", model.url, str(total + 1)]
        subprocess.run(command, cwd=folder, env=os.environ | ENVIRONMENT, check=True, timeout=300)
    if f"A-{total - 1}" not in model.requests[-1].text:
        raise AssertionError(f"{agent.title} did not show the model its last read.")
    return statistics.median((later.at - earlier.at) * 1_000 for earlier, later in pairwise(model.requests[WARM_UP:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=AGENTS, help="default: each")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    medians: dict[str, list[float]] = {name: [] for name in arguments.only or AGENTS}
    for _ in range(arguments.runs):
        for name, samples in medians.items():
            samples.append(median_round_ms(AGENTS[name], arguments.rounds))
    head("Agent", "A round, ms")
    for name, samples in medians.items():
        row(AGENTS[name].title, figure(samples))

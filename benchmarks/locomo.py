"""Evidence recall@10 on LoCoMo (categories 1 to 4), with every turn stored through `client.memory`.

With --fit, learn the weights of a turn's signals instead, from two of the conversations.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from jitney import App
from jitney_core.services.memory import Hit
from jitney_core.services.memory_facade import Memory
from jitney_memory.ranking.turns import WEIGHTS
from tests.support.data import read_jsonl, shared_data

TUNED_ON = ("conv-26", "conv-43")
"""The weights of the ranking were fitted on these."""
TARGET = 0.8
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
FITTED_HITS = 150


class Answer(NamedTuple):
    category: int
    hits: list[Hit]
    shares: list[float]
    """How much of the question's evidence each hit is."""
    cpu_seconds: float


async def ask(memory: Memory, conversation: str, k: int = 10) -> list[Answer]:
    for turn in read_jsonl(shared_data("memory/locomo_turns.jsonl")):
        if turn["conversation"] == conversation:
            await memory.remember(
                turn["text"],
                scope=conversation,
                source=turn["speaker"],
                at=turn["timestamp"],
                metadata={"id": turn["id"]},
            )
    answers = []
    for question in read_jsonl(shared_data("memory/locomo_questions.jsonl")):
        evidence = set(question["evidence"])
        if question["conversation"] == conversation and question["category"] in CATEGORIES and evidence:
            began = time.process_time()
            hits = await memory.recall(question["question"], scope=conversation, k=k)
            shares = [(hit.metadata["id"] in evidence) / len(evidence) for hit in hits]
            answers.append(Answer(question["category"], hits, shares, time.process_time() - began))
    return answers


async def measure(memory: Memory) -> None:
    turns, groups = read_jsonl(shared_data("memory/locomo_turns.jsonl")), defaultdict(list)
    for conversation in dict.fromkeys(turn["conversation"] for turn in turns):
        part = "tuned on" if conversation in TUNED_ON else "the others"
        for answer in await ask(memory, conversation):
            for group in ("all", part, conversation, CATEGORIES[answer.category]):
                groups[group].append(answer)
    recalls = {group: mean(sum(answer.shares) for answer in answers) for group, answers in groups.items()}
    for group, answers in sorted(groups.items()):
        print(f"{group:12} {recalls[group]:6.1%} of the evidence, over {len(answers)} questions")
    print(f"CPU p50 {median(answer.cpu_seconds for answer in groups['all']) * 1000:.1f} ms")
    if min(recalls["all"], recalls["the others"]) < TARGET:
        raise SystemExit(f"That is below the target of {TARGET:.0%}.")


async def fit(memory: Memory) -> None:
    """The weights under which a softmax over each question's hits gives its evidence the most."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    def signals(why: dict[str, float]) -> list[float]:
        return [why.get("vector", 0) + why.get("keyword", 0), *(why.get(name, 0) / WEIGHTS[name] for name in WEIGHTS)]

    answers = [answer for conversation in TUNED_ON for answer in await ask(memory, conversation, FITTED_HITS)]
    rows = [(np.array([signals(hit.why) for hit in answer.hits]), np.array(answer.shares)) for answer in answers]
    fitted = minimize(
        lambda weights: -sum(shares @ log_softmax(hits @ weights) for hits, shares in rows),
        10 * np.array([1, *WEIGHTS.values()]),
    ).x
    print(dict(zip(WEIGHTS, (fitted[1:] / fitted[0]).round(2).tolist(), strict=True)))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    run = fit if parser.parse_args().fit else measure
    with tempfile.TemporaryDirectory() as folder:
        async with App("locomo").embedded(folder) as client:
            await run(client.memory)


if __name__ == "__main__":
    asyncio.run(main())

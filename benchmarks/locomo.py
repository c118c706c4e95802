"""Evidence recall@10 on LoCoMo (categories 1 to 4), with every turn stored through `client.memory`."""

import asyncio
import tempfile
from collections import defaultdict
from statistics import mean

from jitney import App
from jitney_core.services.memory_facade import Memory
from tests.support.data import read_jsonl, shared_data

TUNED_ON = ("conv-26", "conv-43")
"""The weights of the ranking were chosen on these."""
TARGET = 0.75
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


async def measure(memory: Memory, conversation: str) -> list[tuple[int, float]]:
    """Each question's category, and the share of its evidence among the ten hits."""
    for turn in read_jsonl(shared_data("memory/locomo_turns.jsonl")):
        if turn["conversation"] == conversation:
            await memory.remember(
                turn["text"],
                scope=conversation,
                source=turn["speaker"],
                at=turn["timestamp"],
                metadata={"id": turn["id"]},
            )
    scores = []
    for question in read_jsonl(shared_data("memory/locomo_questions.jsonl")):
        evidence = set(question["evidence"])
        if question["conversation"] == conversation and question["category"] in CATEGORIES and evidence:
            found = {hit.metadata["id"] for hit in await memory.recall(question["question"], scope=conversation)}
            scores.append((question["category"], len(found & evidence) / len(evidence)))
    return scores


async def main() -> None:
    turns = read_jsonl(shared_data("memory/locomo_turns.jsonl"))
    groups = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        async with App("locomo").embedded(folder) as client:
            for conversation in dict.fromkeys(turn["conversation"] for turn in turns):
                part = "tuned on" if conversation in TUNED_ON else "the others"
                for category, score in await measure(client.memory, conversation):
                    for group in ("all", part, conversation, CATEGORIES[category]):
                        groups[group].append(score)
    for group, scores in sorted(groups.items()):
        print(f"{group:12} {mean(scores):6.1%} of the evidence, over {len(scores)} questions")
    if min(mean(groups["all"]), mean(groups["the others"])) < TARGET:
        raise SystemExit(f"That is below the target of {TARGET:.0%}.")


if __name__ == "__main__":
    asyncio.run(main())

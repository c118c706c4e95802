"""How well contradiction is detected in real sentences that a rule has changed, and how often it is seen in vain."""

import random
import re
from collections.abc import Callable

from benchmarks import tables
from jitney_core.text.agreement import relation
from jitney_core.text.claims import Claim, claim_of, claims_in
from tests.support.data import read_jsonl, shared_data

_SAMPLED = 500
_draw = random.Random(0)


def another_digit(text: str) -> str:
    if not (places := [it.start() for it in re.finditer("[1-9]", text)]):
        return text
    at = _draw.choice(places)
    return text[:at] + _draw.choice("123456789".replace(text[at], "")) + text[at + 1 :]


def denied(text: str) -> str:
    if text.isascii():
        return re.sub(r"\b(is|are|was|were|can|will|must|should)\b(?!'| not)", r"\1 not", text, count=1)
    return re.sub("(?<![不没])(?=[是要想在])", "不", text, count=1)


def statements(texts: list[str]) -> list[Claim]:
    claims = {claim.text: claim for text in texts for claim in claims_in(text)}
    return [claim for text, claim in claims.items() if not text.endswith("?") and len(claim.words) > 1]


def after(change: Callable[[str], str], claims: list[Claim]) -> str:
    judged = [relation(it, claim_of(changed)) for it in claims if (changed := change(it.text)) != it.text]
    shares = (judged.count(how) / len(judged) for how in ("contradicts", "agrees"))
    return "{:.1%} contradict, {:.1%} agree (of {:,})".format(*shares, len(judged))


def main() -> None:
    sets = {
        "Retail policy": [shared_data("retail/policy.md").read_text()],
        "LoCoMo": [it["text"] for it in read_jsonl(shared_data("memory/locomo_turns.jsonl"))],
        "CrossWOZ": [it["text"] for it in read_jsonl(shared_data("intents_zh/crosswoz_train.jsonl"))],
    }
    tables.head("Sentences", "One digit changed", "A negation put in", "Contradicted by another of the set")
    for name, texts in sets.items():
        claims = statements(texts)
        sample = _draw.sample(claims, min(len(claims), _SAMPLED))
        alarms = sum(any(relation(claim, other) == "contradicts" for other in sample) for claim in sample)
        tables.row(name, after(another_digit, claims), after(denied, claims), f"{alarms} of {len(sample)}")


if __name__ == "__main__":
    main()

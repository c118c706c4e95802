"""Routing with ten examples for each playbook: accuracy on the other messages, and time per message.

With --calibrate, fit the weights of the confidence instead. That reads the examples, and as unrelated text MetaTool's
requests and the model-written `chinese_strays.txt`. It never reads the other messages.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitney_core.plans.model import PlanSpec, Playbook
from jitney_core.process import logs
from jitney_core.settings import Settings
from jitney_core.text.embedding import Embedder, load_embedder
from jitney_supervisor.routing.classifier import Classifier
from jitney_supervisor.routing.confidence import Basis, Curves, Evidence
from jitney_supervisor.routing.examples import Examples
from jitney_supervisor.routing.feedback import Feedback, FeedbackStore
from jitney_supervisor.routing.reader import Languages, Reader, load_reader
from jitney_supervisor.routing.route import Route
from jitney_supervisor.routing.router import Router
from tests.support.data import read_jsonl, shared_data
from tests.support.stores import opened_store

FILES = {
    "Banking77": "intents/banking77_train.jsonl.gz",
    "CLINC150": "intents/clinc150_train.jsonl.gz",
    "CrossWOZ": "intents_zh/crosswoz_train.jsonl",
}
OUT_OF_SCOPE = "oos"
CATALOGUES = 100
SEEN = (0, 100, 250, 500)
ANSWERED_TOGETHER = 50
UNRELATED_SHARE = 0.15
"""How much traffic is assumed to be about something else altogether."""


class Message(NamedTuple):
    text: str
    intent: str


@cache
def load(name: str) -> tuple[dict[str, list[str]], list[Message]]:
    """The examples of each intent, and the other messages."""
    rows = read_jsonl(shared_data(FILES[name]))
    if name == "CLINC150":
        rows += [row for row in read_jsonl(shared_data("intents/clinc150_val.jsonl")) if row["intent"] == OUT_OF_SCOPE]
    examples = defaultdict(list)
    for row in rows:
        if row.get("shot10"):
            examples[row["intent"]].append(row["text"])
    return dict(examples), [Message(row["text"], row["intent"]) for row in rows if not row.get("shot10")]


def scored(messages: list[Message], most: int | None = None) -> list[Message]:
    """Every second message, shuffled. Choices were made on the others."""
    return random.Random(0).sample(messages[1::2], min(most or len(messages), len(messages) // 2))


def chinese_strays() -> list[str]:
    return Path(__file__).with_name("chinese_strays.txt").read_text(encoding="utf-8").splitlines()


def playbooks(examples: dict[str, list[str]]) -> list[Playbook]:
    return [Playbook(name, PlanSpec([]), examples=texts) for name, texts in examples.items()]


def kin_share(size: int) -> float:
    """How much is assumed to be like the playbooks' own, and yet to fit none: 30% with one playbook, 6% with five."""
    return 0.3 / size


class Tally:
    def __init__(self) -> None:
        self._rows: list[tuple[bool, bool, bool, float]] = []

    def add(self, route: Route, intent: str) -> None:
        self._rows.append(
            (intent != OUT_OF_SCOPE, route.candidates[0] == intent, bool(route.playbook), route.confidence)
        )

    def __str__(self) -> str:
        in_scope, right, routed, confidence = map(np.array, zip(*self._rows, strict=True))
        bins = np.minimum(confidence * 10, 9).astype(int)
        error = np.abs(np.bincount(bins, confidence - right)).sum() / len(bins)
        refused = f"{1 - routed[~in_scope].mean():.1%} of {(~in_scope).sum():,}" if not in_scope.all() else "-"
        return (
            f"{in_scope.sum():,} messages: first {right[in_scope].mean():.1%}, "
            f"routed right {(right & routed)[in_scope].mean():.1%}, wrong {(~right & routed)[in_scope].mean():.1%}; "
            f"strays refused {refused}; calibration error {error:.3f}"
        )


async def measure_whole(name: str, settings: Settings, most: int | None) -> None:
    examples, messages = load(name)
    catalogue, tally, seconds = playbooks(examples), Tally(), []
    async with opened_store(settings) as store:
        starts = []
        for _ in ("training", "restart"):
            router, began = Router(store, settings), time.perf_counter()
            await router.route("hello", catalogue)
            starts.append(time.perf_counter() - began)
        for text, intent in scored(messages, most):
            began = time.process_time()
            route = await router.route(text, catalogue)
            seconds.append(time.process_time() - began)
            tally.add(route, intent)
    p50, p99 = np.percentile(seconds, [50, 99]) * 1000
    print(f"{name}, {len(catalogue)} playbooks, {tally}")
    print(
        f"    CPU p50 {p50:.1f} ms, p99 {p99:.1f} ms; training {starts[0]:.2f} s, restart {starts[1]:.2f} s", flush=True
    )


async def measure_small(name: str, settings: Settings, most: int | None) -> None:
    """Catalogues of a few intents with three to ten examples each. Messages of the other intents are the strays."""
    examples, messages = load(name)
    messages, chance = scored(messages, most), random.Random(1)
    async with opened_store(settings) as store:
        router = Router(store, settings)
        for size in (1, 2, 5):
            tally = Tally()
            for _ in range(CATALOGUES):
                chosen = {key: examples[key][: chance.randint(3, 10)] for key in chance.sample(list(examples), size)}
                catalogue = playbooks(chosen)
                own = [message for message in messages if message.intent in chosen]
                own = chance.sample(own, min(len(own), 40))
                strays = [Message(text, OUT_OF_SCOPE) for text, intent in messages if intent not in chosen]
                for text, intent in own + chance.sample(strays, round(len(own) / (1 / kin_share(size) - 1))):
                    tally.add(await router.route(text, catalogue), intent)
            print(f"{name}, {CATALOGUES} catalogues of {size}, {tally}", flush=True)


async def measure_learning(name: str, settings: Settings, most: int | None) -> None:
    """A sender confirms a right route, and refuses a wrong one. Half of those senders then name the right playbook."""
    examples, messages = load(name)
    catalogue = playbooks({intent: texts[:3] for intent, texts in examples.items()})
    traffic = random.Random(0).sample([it for it in messages[::2] if it.intent != OUT_OF_SCOPE], SEEN[-1])
    async with opened_store(settings) as store:
        for before, seen in pairwise([0, *SEEN]):
            for start in range(before, seen, ANSWERED_TOGETHER):
                answers, router = {}, Router(store, settings)
                for number, (text, intent) in enumerate(traffic[start : start + ANSWERED_TOGETHER], start):
                    playbook = (await router.route(text, catalogue, name)).playbook or intent  # A person chooses.
                    answers[str(number)] = Feedback(text, playbook, playbook == intent, "", number)
                    if playbook != intent and number % 2:
                        answers[f"{number} again"] = Feedback(text, intent, True, "", number)
                await FeedbackStore(store).add(name, answers)
            tally, restarted = Tally(), Router(store, settings)
            for text, intent in scored(messages, most):
                tally.add(await restarted.route(text, catalogue, name), intent)
            print(f"{name}, after {seen} seen, {tally}", flush=True)


class Remembering:
    """An embedder that embeds each text once."""

    def __init__(self, embedder: Embedder) -> None:
        self.identity, self.dimensions = embedder.identity, embedder.dimensions
        self._embed = cache(lambda text: embedder.embed([text])[0])

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.stack([self._embed(text) for text in texts])


class Trial(NamedTuple):
    evidence: Evidence
    fits: bool
    right: bool
    weight: float


def trials(name: str, reader: Reader) -> Iterator[Trial]:
    """For examples that were left out of catalogues of every size."""
    examples = load(name)[0]
    # Banking77 has one topic, so its strays also need requests on other topics.
    language = load("CLINC150")[0] | examples if name == "Banking77" else examples
    requests = [row["query"] for row in read_jsonl(shared_data("tools/metatool_queries.jsonl"))[::13]]
    unrelated = [Message(text, OUT_OF_SCOPE) for text in (chinese_strays() if name == "CrossWOZ" else requests)]
    chance = random.Random(0)
    for size in (1, 2, 3, 5, 15, len(examples) * 9 // 10):
        for shots in [3, 5, 9] * max(30 // size, 1):
            chosen = {key: chance.sample(examples[key], 10) for key in chance.sample(list(examples), size)}
            known = Examples(playbooks({key: texts[:shots] for key, texts in chosen.items()}))
            classifier = Classifier.train(known.learned, reader)
            own = [Message(text, key) for key, texts in chosen.items() for text in texts[shots:]]
            kin = [Message(text, key) for key, texts in language.items() if key not in chosen for text in texts]
            shares = (1 - kin_share(size) - UNRELATED_SHARE, kin_share(size), UNRELATED_SHARE)
            for messages, share in zip((own, kin, unrelated), shares, strict=True):
                count = min(len(messages), size * 4)
                for text, intent in chance.sample(messages, count):
                    [(ranked, evidence)] = classifier.rank(text, reader)
                    yield Trial(evidence, messages is own, known.names[ranked[0]] == intent, share * size / count)


def calibrate(settings: Settings) -> None:
    main = load_embedder(settings.embedding)
    readers = [(Reader(), FILES), (Reader((main,)), FILES)]
    for languages in Languages:
        names = {Languages.ENGLISH: ["Banking77", "CLINC150"], Languages.UNSPACED: ["CrossWOZ"]}.get(languages, FILES)
        readers.append((load_reader(settings.embedding, main, languages), names))
    remembering = cache(Remembering)
    readers = [(it._replace(embedders=tuple(map(remembering, it.embedders))), names) for it, names in readers]
    tried = [trial for reader, names in readers for name in names for trial in trials(name, reader)]
    for basis in Basis:
        chosen = [it for it in tried if it.evidence.basis is basis]
        fit = logistic_weights([(it.evidence.of_fit, it.fits, it.weight) for it in chosen])
        lead = logistic_weights([(it.evidence.of_lead, it.right, it.weight) for it in chosen if it.fits])
        print(f"{basis}: {Curves(fit, lead)},")


def logistic_weights(rows: list[tuple[tuple[float, ...], bool, float]]) -> tuple[float, ...]:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1000, fit_intercept=False, solver="newton-cholesky").fit(*zip(*rows, strict=True))
    return tuple(model.coef_[0].round(2).tolist())


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--messages", type=int, help="route a sample of this size from each data set")
    parser.add_argument("--small", action="store_true", help="measure catalogues of one, two and five playbooks")
    parser.add_argument("--keywords", action="store_true", help="measure without the embedding model")
    parser.add_argument("--learning", action="store_true", help="from three examples, accuracy against messages seen")
    parser.add_argument("--alone", action="store_true", help="measure the default model without its supplements")
    parser.add_argument("--min-confidence", type=float, help="in place of the default")
    parser.add_argument("--calibrate", action="store_true")
    options = parser.parse_args()
    logs.configure_default()
    with tempfile.TemporaryDirectory() as folder:
        embedding = {"model": f"{folder}/absent"} if options.keywords else {"supplements": not options.alone}
        routing = {"min_confidence": options.min_confidence}
        settings = Settings.model_validate({"store": f"sqlite:///{folder}", "embedding": embedding, "routing": routing})
        if options.calibrate:
            return calibrate(settings)
        measure = measure_learning if options.learning else measure_small if options.small else measure_whole
        for name in options.data:
            await measure(name, settings, options.messages)
    return None


if __name__ == "__main__":
    asyncio.run(main())

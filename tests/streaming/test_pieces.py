"""However a text is cut into pieces, what must not be shown is not."""

import random
from itertools import pairwise

import pytest

from jitney_core.models.reasoning import ReasoningFilter, split_reasoning
from jitney_core.values.redaction import redact, settled_length
from tests.streaming.test_models import Heard


def pieces_of(text, chance):
    cuts = sorted({0, len(text), *(at for at in range(len(text)) if chance.random() < chance.choice([0.1, 0.9]))})
    return [text[start:end] for start, end in pairwise(cuts)]


@pytest.mark.parametrize(
    "reply",
    [
        "<think>HIDDEN <b> [x]</think>\n\nIt is 3 < 4, see [1].",
        "  <reasoning>HIDDEN</reasoning>Yes, it is.",
        "First. [THINK]HIDDEN[/THINK]Second.",
        "◁think▷HIDDEN◁/think▷Yes.",
        "<|channel|>analysis<|message|>HIDDEN<|end|><|start|>assistant<|channel|>final<|message|>Yes.",
        "<think>HIDDEN</think>One <thinking>HIDDEN</thinking>two.",
        "The tag `<think>` opens it, and `</think>` closes it.",
        "<think>HIDDEN, and never closed.",
    ],
)
def test_reasoning_is_never_passed_on(reply):
    for seed in range(60):
        heard = Heard()
        text = ReasoningFilter(heard, inside=False)
        for piece in pieces_of(reply, random.Random(seed)):
            text.add(piece)
        assert heard.text.strip() == split_reasoning(reply).text, seed
        assert not any("H" in shown for shown in heard.ever), seed


def test_text_redacted_in_pieces_is_the_text_redacted_whole():
    secrets = frozenset(["hunter2-blue", "blue sky/9", "417"])
    words = [*secrets, "hunter", "blue", "blue%20sky%2F9", "41", "7", "x", " ", " ", ".", "...", "…", "-", "[secret]"]
    for seed in range(1_500):
        chance = random.Random(seed)
        text, shown, held = "".join(chance.choices(words, k=8)), "", ""
        for piece in pieces_of(text, chance):
            held += piece
            length = settled_length(held, secrets)
            shown, held = shown + redact(held[:length], secrets), held[length:]
        assert shown + redact(held, secrets) == redact(text, secrets), (seed, text)

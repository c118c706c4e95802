"""Decides whether one text is a plain request, and if it is not, says why."""

from collections.abc import Mapping, Set
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from jitney_core import values
from jitney_core.plans.model import Playbook
from jitney_core.values import Json
from jitney_supervisor.routing.mentions.finder import name_words, tidy
from jitney_supervisor.routing.parameters import declared_parameters
from jitney_supervisor.routing.plain.chinese import HAN, Chinese
from jitney_supervisor.routing.plain.cues import ATOM, VALUE, Cues, NotPlain, masked
from jitney_supervisor.routing.plain.english import English

# This runs in the supervisor's loop, so it reads a limited amount of text.
_MOST_CHARACTERS = 300
_MOST_ATOMS = 60
_MOST_EXAMPLES = 200


class _Vocabulary(NamedTuple):
    cues: dict[str, Cues]
    english: English
    chinese: Chinese


def objection(
    playbook: Playbook, text: str, parameters: Mapping[str, Json], given: Set[str], today: date, *, named: bool = False
) -> str | None:
    """Why the text is no plain request to run the playbook with these parameters, or None if it is one.

    The parameters in `given` need not be in the text. If the playbook was `named`, the text need not name the action.
    """
    if len(text) > _MOST_CHARACTERS or len(ATOM.findall(text)) > _MOST_ATOMS or VALUE in text:
        return "it is not a short line of plain text"
    title = name_words(playbook.name)
    # The name of a playbook that the sender chose stands for an example, and a lone verb acts on a value: "refund $5".
    titles = [" ".join(title), *([f"{title[0]} {VALUE}"] if len(title) == 1 else [])]
    examples = [*playbook.examples[:_MOST_EXAMPLES], *(titles if named else [])]
    known = _vocabulary(values.encode(playbook.parameters), tuple(examples), tuple(title))
    text = _one_line(text)
    bound = {name: parameters[name] for name in known.cues if name in parameters}
    spans = {name: known.cues[name].locate(text, value, today) for name, value in bound.items()}
    for name, value in bound.items():
        if not (spans[name] or name in given or value == playbook.parameters["properties"][name].get("default")):
            return f"it does not state {name!r} beside a word or sign that says what it is"
    text = masked(text, spans.values())
    try:
        if HAN.search(text):
            known.chinese.check(text, named=named)
        else:
            known.english.check(text, named=named, takes_values=bool(known.cues))
    except NotPlain as reason:
        return str(reason)
    return None


@lru_cache(maxsize=1_024)
def _vocabulary(schema: bytes, examples: tuple[str, ...], title: tuple[str, ...]) -> _Vocabulary:
    parameters = declared_parameters(schema, examples)
    cues = {name: Cues(parameter, parameters.values()) for name, parameter in parameters.items()}
    lines = [_one_line(example) for example in examples if len(example) <= _MOST_CHARACTERS]
    lines = [masked(line, [each.learn(line) for each in cues.values()]) for line in lines]
    labels = {label for each in cues.values() for label in each.labels}
    in_chinese = [example for example in lines if HAN.search(example)]
    in_english = [example for example in lines if not HAN.search(example)]
    return _Vocabulary(cues, English(in_english, labels, title), Chinese(in_chinese))


def _one_line(text: str) -> str:
    """A line break ends a clause, or the words of a signature could pass for part of the request."""
    return tidy(" ; ".join(line for line in text.splitlines() if line.strip()))

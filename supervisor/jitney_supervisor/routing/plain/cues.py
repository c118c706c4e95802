"""Where a value stands in a text, and whether the text says which parameter it is for.

A date, a choice or an id such as A-1042 shows by its form what it is. A number does not, so it needs a cue beside it: a
word of its parameter's name, a synonym, the word beside it in an example or, for an amount of money, a currency.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from jitney_core.errors import InputError
from jitney_core.values import Json
from jitney_supervisor.routing.kinds import synonyms
from jitney_supervisor.routing.mentions.figures import figures
from jitney_supervisor.routing.mentions.finder import Unclear, name_words
from jitney_supervisor.routing.mentions.numbers import Numbers
from jitney_supervisor.routing.parameters import DeclaredParameter
from jitney_supervisor.routing.plain import lexicon

VALUE = "\ue000"
"""Stands in a text for a value and its cue. It is a private-use character."""

ATOM = re.compile(r"[A-Za-z0-9]+(?:[-_./,:@][A-Za-z0-9]+)*|\S")
"""A word, a number, a sign or a Chinese character."""
_MOST_ATOMS = 12
_MARKER = r"(?:[ _]?(?:id|number|no\.?|编号|号码|号))?(?: of| is|是|为)? ?:? ?#?"
_WORD_BEFORE = re.compile(rf"([a-z]+?|[\u4e00-\u9fff]{{2}}){_MARKER}$", re.IGNORECASE)
_WORD_AFTER = re.compile(r"[ -]?([a-z]+|[晚夜天人位个张间件份次台本杯瓶箱辆条只套])", re.IGNORECASE)
_ANY_DAY = date(2024, 6, 15)  # An example's dates are located, and their values never used.

Span = tuple[int, int]


class NotPlain(Exception):
    """Its message says why. It quotes no free text, since redaction would not recognise a piece of a secret."""


UNKNOWN_WORDS = "it has words or signs that the playbook's examples do not account for"


class Cues:
    def __init__(self, parameter: DeclaredParameter, all_parameters: Iterable[DeclaredParameter]) -> None:
        self._parameter = parameter
        taken = {label for other in all_parameters if other is not parameter for label in _labels(other)}
        self.labels = _labels(parameter) - taken
        self._is_money = isinstance(parameter.finder, Numbers) and parameter.finder.money.expected

    def learn(self, example: str) -> Span | None:
        """Note the cue that an example gives the parameter, and return where the value and that cue stand."""
        if len(found := self._values(example, _ANY_DAY)) != 1:
            return None
        stretch = next(self._stretches(example, found[0], _ANY_DAY), None)
        if stretch and _is_number(found[0]):
            span, has_currency = _whole_number(example, stretch)
            if has_currency:
                self._is_money = True
            elif self._with_label(example, span) == span:
                beside = (_WORD_AFTER.match(example, span[1]), _WORD_BEFORE.search(example, 0, span[0]))
                words = [match[1].lower() for match in beside if match]
                self.labels.update([word for word in words if lexicon.is_name(word)][:1])
        return self.locate(example, found[0], _ANY_DAY)

    def locate(self, text: str, value: Json, today: date) -> Span | None:
        """Where the value stands with its cue, if it does anywhere."""
        for stretch in self._stretches(text, value, today):
            if not _is_number(value):
                return self._with_label(text, stretch)
            span, has_currency = _whole_number(text, stretch)
            if (labelled := self._with_label(text, span)) != span or (has_currency and self._is_money):
                return labelled
        return None

    def _with_label(self, text: str, span: Span) -> Span:
        """The span, widened by a label that stands just before or after it."""
        if not self.labels:
            return span
        start, end = span
        label = "|".join(f"{re.escape(label.removesuffix('s'))}s?" for label in sorted(self.labels))
        if before := re.search(rf"(?<![a-z])(?:{label}){_MARKER}$", text[:start], re.IGNORECASE):
            return before.start(), end
        after = re.match(rf"[ -]?[号个]?(?:{label})(?![a-z])", text[end:], re.IGNORECASE)
        return start, end + (after.end() if after else 0)

    def _stretches(self, text: str, value: Json, today: date) -> Iterator[Span]:
        """The shortest parts of the text in which the parameter's own finder reads the value."""
        if value not in self._values(text, today):
            return
        atoms = [atom.span() for atom in ATOM.finditer(text)]
        for size in range(_MOST_ATOMS):
            found = False
            for (start, _), (_, end) in zip(atoms, atoms[size:], strict=False):
                if value in self._values(text[start:end], today):
                    found = True
                    yield start, end
            if found:
                return

    def _values(self, text: str, today: date) -> list[Json]:
        parameter = self._parameter
        if parameter.finder:
            with suppress(Unclear, InputError):
                return [parameter.kind.convert(mention.value) for mention in parameter.finder.within(text, today)]
        return []


def masked(text: str, spans: Iterable[Span | None]) -> str:
    """The text with VALUE in place of each span. Spans may overlap, as those of an amount and its currency do."""
    parts, reached = [], 0
    for start, end in sorted(filter(None, spans)):
        if start >= reached:
            parts.append(f"{text[reached:start]} {VALUE} ")
        reached = max(reached, end)
    return "".join(parts) + text[reached:]


def _labels(parameter: DeclaredParameter) -> set[str]:
    declared = (word.lower() for branch in parameter.kind.branches for word in synonyms(branch.get("synonyms")))
    return {word for word in (*name_words(parameter.name), *declared) if word and word not in lexicon.LINKS}


def _is_number(value: Json) -> bool:
    return re.fullmatch(r"-?[\d.]+", str(value)) is not None


def _whole_number(text: str, stretch: Span) -> tuple[Span, bool]:
    """The number in the stretch with all its signs and scales, and whether one of them is a currency."""
    for figure in figures(text):
        if figure.has_number and figure.start < stretch[1] and stretch[0] < figure.end:
            return (figure.start, figure.end), figure.is_money
    return stretch, False

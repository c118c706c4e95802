"""Where a value stands in a text, and whether the text says which parameter it is for.

A date, a choice or an id such as A-1042 shows by its form what it is. A number does not, so it needs a cue beside it: a
word of its parameter's name, a synonym, or the word or currency that stands beside it in an example.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from jitney_core.errors import InputError
from jitney_core.values import Json
from jitney_supervisor.routing.kinds import synonyms
from jitney_supervisor.routing.mentions.finder import Unclear, name_words
from jitney_supervisor.routing.parameters import Parameter
from jitney_supervisor.routing.plain import lexicon

VALUE = "\ue000"
"""Stands in a text for a value and its cue. It is a private-use character."""

_ATOM = re.compile(r"[A-Za-z0-9]+(?:[-_./,:@][A-Za-z0-9]+)*|\S")
_MOST_ATOMS = 12
_DIGITS = re.compile(r"\d(?:[\d., ]*\d)?(?: ?(?:k\b|thousand|million|[百千万亿]+))?", re.IGNORECASE)
_CURRENCIES = [
    r"(?:us)?\$|usd|dollars?|bucks|美元|美金",
    r"€|eur|euros?|欧元",
    r"£|gbp|pounds?|英镑",
    r"¥",
    r"cny|rmb|yuan|人民币|块钱|[元块]",
    r"jpy|yen|日元|円",
    r"₹|inr|rupees?",
    *("chf", "cad", "aud"),
]
_MARKER = r"(?:[ _]?(?:id|number|no\.?|编号|号码|号))?(?: of| is|是|为)? ?:? ?#?"
_WORD_BEFORE = re.compile(rf"([a-z]+?|[\u4e00-\u9fff]{{2}}){_MARKER}$", re.IGNORECASE)
_WORD_AFTER = re.compile(r"[ -]?([a-z]+|[晚夜天人位个张间件份次台本杯瓶箱辆条只套])", re.IGNORECASE)
_ANY_DAY = date(2024, 6, 15)  # An example's dates are located, and their values never used.

Span = tuple[int, int]


class NotPlain(Exception):
    """Its message says what in the text is not accounted for."""


class Cues:
    def __init__(self, parameter: Parameter, all_parameters: Iterable[Parameter]) -> None:
        self._parameter = parameter
        taken = {label for other in all_parameters if other is not parameter for label in _labels(other)}
        self.labels = _labels(parameter) - taken
        self._currencies: set[str] = set()

    def learn(self, example: str) -> str:
        """Note the cue that an example gives the parameter, and return the example with that value masked."""
        if len(found := self._values(example, _ANY_DAY)) != 1:
            return example
        if _is_number(found[0]) and (span := next(self._spans(example, found[0], _ANY_DAY), None)):
            before, after = example[: span[0]], example[span[1] :]
            if currencies := {it for it in _CURRENCIES if _beside(example, span, it, " ?") != span}:
                self._currencies |= currencies
            elif _beside(example, span, self._label_pattern, _MARKER) == span:
                words = (match[1].lower() for match in (_WORD_AFTER.match(after), _WORD_BEFORE.search(before)) if match)
                self.labels.update([word for word in words if lexicon.is_name(word)][:1])
        return self.mask(example, found[0], _ANY_DAY) or example

    def mask(self, text: str, value: Json, today: date) -> str | None:
        """The text with VALUE in place of the value and its cue, or None if it has no such place."""
        for span in self._spans(text, value, today):
            cued = _beside(text, span, "|".join(sorted(self._currencies)), " ?")
            cued = _beside(text, cued, self._label_pattern, _MARKER)
            if cued != span or not _is_number(value):
                return f"{text[: cued[0]]} {VALUE} {text[cued[1] :]}"
        return None

    @property
    def _label_pattern(self) -> str:
        return "|".join(f"{re.escape(label.removesuffix('s'))}s?" for label in sorted(self.labels))

    def _spans(self, text: str, value: Json, today: date) -> Iterator[Span]:
        """The shortest stretches in which the parameter's own finder reads the value."""
        if value not in self._values(text, today):
            return
        atoms = [atom.span() for atom in _ATOM.finditer(text)]
        for size in range(_MOST_ATOMS):
            stretches = ((first[0], last[1]) for first, last in zip(atoms, atoms[size:], strict=False))
            if found := [(start, end) for start, end in stretches if value in self._values(text[start:end], today)]:
                for start, end in found:
                    digits = _DIGITS.search(text, start, end) if _is_number(value) else None
                    yield digits.span() if digits else (start, end)
                return

    def _values(self, text: str, today: date) -> list[Json]:
        parameter = self._parameter
        if parameter.finder:
            with suppress(Unclear, InputError):
                return [parameter.kind.convert(mention.value) for mention in parameter.finder.within(text, today)]
        return []


def _labels(parameter: Parameter) -> set[str]:
    declared = (word.lower() for branch in parameter.kind.branches for word in synonyms(branch.get("synonyms")))
    return {word for word in (*name_words(parameter.name), *declared) if word and word not in lexicon.LINKS}


def _is_number(value: Json) -> bool:
    return re.fullmatch(r"-?[\d.]+", str(value)) is not None


def _beside(text: str, span: Span, cue: str, gap: str) -> Span:
    """The span, widened by a cue that stands just before or after it."""
    start, end = span
    if cue and (before := re.search(rf"(?<![a-z])(?:{cue}){gap}$", text[:start], re.IGNORECASE)):
        return before.start(), end
    if cue and (after := re.match(rf"[ -]?[号个]?(?:{cue})(?![a-z])", text[end:], re.IGNORECASE)):
        return start, end + after.end()
    return span

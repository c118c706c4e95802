"""Reading a user's message as the answer to a question. Nothing is guessed: every word must be accounted for."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values import Json, Schema
from jitney_supervisor.routing import assent
from jitney_supervisor.routing.mentions.finder import LETTER, MentionFinder, Unclear, tidy
from jitney_supervisor.routing.parameters import DeclaredParameter, declared_parameters

if TYPE_CHECKING:
    from jitney_supervisor.routing.mentions.numbers import Numbers

_LONGEST_SENTENCE = 200
_FEWEST_WORDS = 3
"""In a message that could be a request of its own."""

_FILLER = """
a an the it its s is was i m d ll my our me that this one please thanks thank you ok okay oh sorry sure yes think
would like want take need make use go with for of on in be should number id dollars dollar euros euro pounds
he she we they there am are re just only
我 的 是 要 想 就 请 吧 啊 呢 了 谢 那 这 个 选 号 码 元 块 钱 订 单 他 她 它
es el la mi por favor c est le mon ma ist der die das mein meine bitte
"""
_FILLER_WORDS = frozenset(_FILLER.split())
_UNITS_OF_THEIR_OWN = {"s", "m", "d", "am", "pounds", "ma", "mi"}
"""Filler elsewhere, but a unit straight after a number."""
_NEVER_FILLER = "no not t never without or but where what when why how who which 不 没 别 或 哪 什 么 怎"
_WORD = re.compile(rf"{LETTER}+|\w")
_QUESTION_END = re.compile(r"[?？؟吗嗎][\s!！]*$")


def words_of(text: str) -> list[str]:
    """In a script with no spaces, each character counts as a word."""
    return _WORD.findall(text.lower())


def is_sentence(text: str) -> bool:
    """Whether it says enough to be a request of its own. Two characters of Chinese are about one word."""
    return sum(1 if re.match(LETTER, word) else 0.5 for word in words_of(text[:_LONGEST_SENTENCE])) >= _FEWEST_WORDS


def is_question(text: str) -> bool:
    return bool(_QUESTION_END.search(text[-_LONGEST_SENTENCE:]))


def familiar_words(*said: str) -> frozenset[str]:
    """The words that add nothing to an answer: filler, and those of the request and the question."""
    echoed = {word for text in said for word in words_of(text[:2_000]) if word.isalpha()}
    return _FILLER_WORDS | echoed - set(_NEVER_FILLER.split())


def says_something_new(text: str, familiar: Collection[str]) -> bool:
    return any(word.isalpha() and word not in familiar for word in words_of(text[:_LONGEST_SENTENCE]))


def wanted_by(returns: Schema) -> DeclaredParameter:
    """What a question with this schema asks for."""
    schema = {"properties": {"answer": returns}, "required": ["answer"], "$defs": returns.get("$defs", {})}
    return declared_parameters(values.encode(schema), ())["answer"]


def takes_any_text(parameter: DeclaredParameter) -> bool:
    return parameter.finder is None and any(
        branch.get("type", "string") == "string"
        and branch.get("format", "password") == "password"  # That one says how text is shown, and allows any.
        and not branch.keys() & {"enum", "const", "pattern"}
        for branch in parameter.kind.branches
    )


def value_in(text: str, parameter: DeclaredParameter, question: str, request: str, today: date) -> Json:
    """The value that the message gives, alone or among words that add nothing. None if it gives no such value."""
    kind, finder, bare = parameter.kind, parameter.finder, text.strip().rstrip(".!。！")
    if is_question(text):
        return None
    familiar = familiar_words(request, question)
    if numbers := _as_numbers(finder):
        finder = numbers = numbers.answering(question[:2_000], _FILLER_WORDS - _UNITS_OF_THEIR_OWN)
        units = {form for unit in numbers.units or () for form in (unit, unit.removesuffix("s"), f"{unit}s")}
        familiar |= (units | ({"old"} if "years" in units else set())) - set(_NEVER_FILLER.split())
    if any(it.get("type") == "boolean" for it in kind.branches) and (assent.is_yes(text) or assent.is_no(text)):
        return assent.is_yes(text)
    with suppress(InputError):
        if finder and (found := _only_mention(finder, text, familiar, today)) is not None:
            return kind.convert(found)
        # An id accepts any text as far as its type goes, and "no idea" is not one.
        if not (finder and takes_any_text(parameter._replace(finder=None))) or re.fullmatch(r"\S*\d\S*", bare[:200]):
            return kind.convert(bare)
    return None


def mentions_value(text: str, parameter: DeclaredParameter, today: date) -> bool:
    if parameter.finder is None or len(text) > _LONGEST_SENTENCE:
        return False
    try:
        # "He is 3 months old" is a try at an answer, even if years are wanted.
        if (numbers := _as_numbers(parameter.finder)) and re.search(r"\d", text) and any(numbers.readings(text)):
            return True
        return any(True for _ in parameter.finder.within(text, today))
    except Unclear:
        return True


def _as_numbers(finder: MentionFinder | None) -> "Numbers | None":
    from jitney_supervisor.routing.mentions.numbers import Numbers  # Its patterns are slow to compile.

    return finder if isinstance(finder, Numbers) else None


def _only_mention(finder: MentionFinder, text: str, familiar: Collection[str], today: date) -> Json:
    """A word that is not familiar must be part of the value. It is, if the value is not found without it."""
    if len(text) > _LONGEST_SENTENCE or len(found := _values(finder, text := tidy(text), today)) != 1:
        return None
    for word in _WORD.finditer(text):
        without = f"{text[: word.start()]} {text[word.end() :]}"
        if word[0].lower() not in familiar and _values(finder, without, today) == found:
            return None
    return found[0]


def _values(finder: MentionFinder, text: str, today: date) -> list[Json]:
    found: list[Json] = []
    try:
        for mention in finder.within(text, today):
            if mention.value not in found:
                found.append(mention.value)
    except Unclear:
        return []
    return found

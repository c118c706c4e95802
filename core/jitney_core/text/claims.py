"""What a sentence claims: its figures, its negations and its words, in English or Chinese."""

import re
from dataclasses import dataclass
from textwrap import wrap

from jitney_core.text.figures import Figure, figures_in, plain
from jitney_core.text.words import FUNCTION_WORDS, UNSPACED, terms

_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b(?:No|Mr|Ms|Dr|St|Co)\.)(?<!\b(?:Inc|Ltd|Mrs|Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec)\.)"
    r"(?<=[.!?])\s+|(?<=[。!?;])(?![\x21-\x7e])|(?<=。)|\n\s*\n|\n(?=\s*[-*|] )"
)
_DENIAL = re.compile(
    r"\b(?:(?:not?|never)(?! (?:more|less|later|earlier)\b|\.? ?\d{4}|\. ?\d)|cannot|\w{2,7}n['’]t|(?<!years )old|"
    r"former(?:ly)?|previous|used to|stopped|closed|cancell?ed|revoked|outdated|"
    r"obsolete|invalid|wrong|incorrect|false|fake|fraud\w*|compromised|forbidden|prohibited|denied|rejected)\b"
    # Not as in "frozen peas".
    r"|\b(?:expired|frozen|blocked|suspended)\b(?! (?!(?:in|on|at|by|for|since|last|yesterday|after|and)\b)[a-z])"
    r"|不再|不(?![过错同仅断]|超过|少于|低于|高于|晚于)|[没沒]有?|[无無][法效]|[并並]非|未(?![来來])|勿|禁止|停用|作[废廢]"
    r"|[注註][销銷]|取消|[旧舊]|(?:失效|[过過]期|[冻凍][结結])(?!的)|[错錯][误誤]|有[误誤]|[诈詐][骗騙]|(?:原来|原先|以前)的",
    re.IGNORECASE,
)
CLAUSE_END = re.compile(r"[,;](?!\d{3}\b)|\b(?:and|but|so)\b", re.IGNORECASE)
_CHANGE = re.compile(
    r"\b(?:changed|moved|raised|lowered|cut|rose|fell|(?:in|de)creased|updated|now)\b|[改变调降升提]", re.I
)
_REPLACED = re.compile(
    r"(?:\b(?:not|instead of|rather than|from|was|previously|replac\w+)|不是|而非|[从由]|原[来先]?[是为]?) ?$", re.I
)
_GIVES_WAY = re.compile(
    r"[ a-z]{0,12}(?:(?:replaced|superseded) (?:by|with)|(?:changed|moved|updated) to)\b"
    r"|\w{0,2}(?:[改换換]|[变變]更|更新|调整)[为為成到]",
    re.IGNORECASE,
)
_ATTRIBUTION = re.compile(
    r"(?:according to|as per) [^,]{1,40},|根?据[^,]{1,20},"
    r"|(?:\w+ ){1,3}(?:says|said|confirm(?:s|ed))(?: that)? (?=(?-i:[A-Z][a-z]))",
    re.IGNORECASE,
)
"""Who says so is no part of the subject, unless no other name follows, as in "Acme says its account is"."""
_COPULA = re.compile(r"\b(?:is|are|was|were)\b|[:=是为]", re.IGNORECASE)
_NAME = re.compile(r"(?<![A-Za-z])[A-Z][a-z]+")
_LETTER = re.compile(r"(?:(?<=[a-z] )|(?<=[是为]))[A-HJ-Z][+-]?(?![A-Za-z\d])")
"""As in "plan B" and "blood type A+"."""
_HAN = UNSPACED.pattern.removesuffix("+")
_WORD = re.compile(rf"{_HAN}|(?:(?!{_HAN})[^\W\d_])+")
_FILLER = FUNCTION_WORDS | {
    *terms("now still any anymore longer actually can will really new current currently also please all each per"),
    *"的了是为在和与及个吗呢吧也都就已经将请把被于",
}


_LONGEST = 1_000
"""The work on a claim grows with the square of its figures, so a longer sentence is taken in parts."""
LONGEST_ID_OF_A_THING = 7
"""A longer id, such as an account's, is so unlikely to recur by chance that it says much of the subject by itself."""


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    words: tuple[str, ...]
    """In order, without figures, negations and filler. In a script without spaces, each character is a word."""
    names: frozenset[str]
    """The words that have a capital."""
    subject: tuple[str, ...]
    """The words before "is" or a colon, if it has one."""
    about: str
    """The id of what it is about, as in "Order A-1042 costs 20"."""
    figures: tuple[Figure, ...]
    retired: tuple[Figure, ...]
    """Those that it says do not hold, as the first in "changed from 5 to 7"."""
    denials: int
    negated: tuple[Figure, ...]
    """Those in a clause that has a denial."""

    @property
    def denied(self) -> bool:
        return self.denials > 0

    def states(self, value: "Claim") -> bool:
        """Whether it has all the figures and words of a value, such as a call's argument."""
        has_figures = all(figure.is_among((*self.figures, *self.retired)) for figure in value.figures)
        return has_figures and bool(value.figures or value.words) and set(value.words) <= set(self.words)


def claims_in(text: str) -> list[Claim]:
    sentences = (sentence for sentence in _SENTENCE_END.split(plain(text)) if sentence.strip())
    return [claim_of(part) for it in sentences for part in ([it] if len(it) <= _LONGEST else wrap(it, _LONGEST))]


def claim_of(sentence: str) -> Claim:
    text = " ".join(plain(sentence).split())
    figures = figures_in(text)
    retired = _retired(text, figures)
    rest = text
    for figure in figures:  # Blanked and not cut, so that places stay as they are.
        cue = _REPLACED.search(text, max(figure.start - 20, 0), figure.start) if figure in retired else None
        start = cue.start() if cue else figure.start
        rest = rest[:start] + " " * (figure.end - start) + rest[figure.end :]
    denials = len(_DENIAL.findall(rest if retired else text))
    rest = _DENIAL.sub(lambda denial: " " * len(denial[0]), rest)
    if attribution := _ATTRIBUTION.match(rest):
        rest = " " * attribution.end() + rest[attribution.end() :]
    copula = _COPULA.search(rest)
    about = ""
    if figures and (first := figures[0]) not in retired and not first.unit and first.kind != "date":
        is_in_subject = first.end <= copula.start() if copula else len(words_in(rest[: first.start])) <= 2
        if is_in_subject and (len(figures) > 1 or (first.kind == "id" and words_in(rest[first.end :]))):
            about = first.value if copula or len(first.value) <= LONGEST_ID_OF_A_THING else ""
    return Claim(
        text,
        words_in(rest),
        frozenset([*words_in(",".join(_NAME.findall(rest))), *_LETTER.findall(rest)]),
        words_in(rest[: copula.start()]) if copula else (),
        about,
        tuple(figure for figure in figures if figure not in retired),
        tuple(retired),
        denials,
        tuple(it for it in figures if denials and _DENIAL.search(_clause_of(text, it))),
    )


def _retired(text: str, figures: list[Figure]) -> list[Figure]:
    retired = []
    for figure in figures:
        cue = _REPLACED.search(text, max(figure.start - 20, 0), figure.start)
        # "From 9 to 5" is a range, unless the sentence tells of a change.
        is_replaced = cue and (cue[0].strip().lower() not in ("from", "从", "由", "was") or _CHANGE.search(text))
        is_replaced = is_replaced or _GIVES_WAY.match(text, figure.end)
        if is_replaced and any(it != figure and it not in retired and it.could_replace(figure) for it in figures):
            retired.append(figure)
    return retired


def _clause_of(text: str, figure: Figure) -> str:
    before, after = CLAUSE_END.split(text[: figure.start])[-1], CLAUSE_END.split(text[figure.end :])[0]
    return before + text[figure.start : figure.end] + after


def words_in(text: str) -> tuple[str, ...]:
    letters = {it.start(): [it[0]] for it in _LETTER.finditer(text)}
    stems = (stem for word in _WORD.finditer(text) for stem in letters.get(word.start()) or terms(word[0])[:1])
    return tuple(stem for stem in stems if stem not in _FILLER)

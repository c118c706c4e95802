"""A plain request in Chinese: an opening, all that one example asks for, and nothing that no example has.

Chinese has no spaces, so the text is not parsed. It must be made up wholly of pieces of the examples.
"""

import re
from collections.abc import Iterable, Iterator

from jitney_supervisor.routing.plain.cues import UNKNOWN_WORDS, VALUE, NotPlain

HAN = re.compile("[\u4e00-\u9fff]")

_BREAK = re.compile(r"[。.,、;!?]+")
_COURTESY = re.compile(r"[你您]好|好的|谢谢[你您]?|多谢|麻烦[你您]?了|辛苦了")
_FOR_ME = r"(?:[帮给替为]我们?|帮忙)"
_OPENING = re.compile(
    rf"(?:[你您]好)?(?:(?P<asks>[你您]?(?:能不能|可不可以|能否|可以|能){_FOR_ME})"
    rf"|(?:请[你您]?|麻烦[你您]?){_FOR_ME}?|{_FOR_ME}|我们?(?:想要|想|要|需要))(?:申请|办理)?"
)
_CLOSING = re.compile(r"吧?(?:谢谢)?$")
_FILLER = re.compile(rf"{VALUE}|一下|我们?的|这个|这笔|一[个间张份辆]|[把将给为的]")
_VERB_AND_VALUE = re.compile(rf"([\u4e00-\u9fff]{{2}}){VALUE}(?!的)")
_GRAMMAR = re.compile(
    r"[不没别勿未吗呢么了过谁哪几]|是否|如果|要是|假如|除非|怎|如何|多少|多久|为何|请问|查|告诉|知道|还是|或者|然后|并且"
)
"""Characters that deny, ask or suppose, or say that a thing has happened. An example that has one is no request."""


class Chinese:
    """What the examples of one playbook allow."""

    def __init__(self, examples: Iterable[str]) -> None:
        self._remarks: set[str] = set()
        """Clauses that ask for nothing, such as 东西坏了."""
        self._actions: list[list[str]] = []
        """For each example, the runs of characters in its request."""
        self._runs: set[str] = set()
        verbs = set()
        for example in examples:
            bodies = []
            for clause in _clauses(example):
                body, opening = _opened(clause)
                if _GRAMMAR.search(body):
                    self._remarks.add(clause)
                elif runs := _runs(body):
                    bodies.append((opening is None, runs))
                    self._runs.update(runs)
                    if verb := _VERB_AND_VALUE.match(body):
                        verbs.add(verb[1])
            if bodies:
                self._actions.append(min(bodies, key=lambda body: body[0])[1])
        self._verbs = {verb for verb in verbs if len({"".join(it) for it in self._actions if verb in "".join(it)}) > 1}
        """Verbs that act on a value and that differing examples share, so the rest may be left out: 充值20元."""

    def check(self, text: str, *, named: bool) -> None:
        """Raise NotPlain unless the text is one request."""
        clauses = [clause for clause in _clauses(text) if clause not in self._remarks]
        opened = [_opened(clause) for clause in clauses]
        if "?" in text and not any(opening and opening["asks"] for _, opening in opened):
            raise NotPlain("it is a question")
        asked = 0
        for clause, (body, opening) in zip(clauses, opened, strict=True):
            said = "".join(_runs(body))
            if not self._is_known(said):
                raise NotPlain(UNKNOWN_WORDS)
            names_action = any(all(run in said for run in action) for action in self._actions)
            names_action |= any(body == verb + VALUE for verb in self._verbs)
            # With no opening, "订单7退款20元" could be a report. A command starts with its verb, or with 把 or 给.
            if names_action and not (opening or clause.startswith((*"把将给", *(it[0][:2] for it in self._actions)))):
                raise NotPlain("it is not in the form of a request")
            if opening and not names_action:
                raise NotPlain("it does not ask for an action that the examples name")
            asked += names_action
        if asked > 1 or not (asked or named):
            raise NotPlain("it is not one request")

    def _is_known(self, run: str) -> bool:
        """Whether it is some of the examples' runs, end to end."""
        ends = {0}
        for start in range(len(run)):
            if start in ends:
                ends.update(start + len(known) for known in self._runs if run.startswith(known, start))
        return len(run) in ends


def _clauses(text: str) -> Iterator[str]:
    for clause in _BREAK.split("".join(text.lower().split())):
        if clause and not _COURTESY.fullmatch(clause):
            yield clause


def _opened(clause: str) -> tuple[str, re.Match[str] | None]:
    """What the clause asks for, and the words with which it does so, if it has any."""
    opening = _OPENING.match(clause)
    body = clause[opening.end() :] if opening else clause
    if opening and opening["asks"]:
        body = body.removesuffix("吗")
    return _CLOSING.sub("", body), opening


def _runs(body: str) -> list[str]:
    return [run for run in _FILLER.split(body) if run]

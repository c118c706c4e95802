"""Reasoning that a model wrote among its text. It holds drafts and rejected calls, so nothing may be read from it.

Most servers give reasoning in a field of its own. The rest leave it in the text, between tags. Some chat templates put
the opening tag in the prompt, and then the reply has only the closing one.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.models.exchange import Draft

_OPENS = (
    r"<(?:\w+:)?think(?:ing)?>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|START_THINKING)\|>"
    r"|<\|channel\|>analysis<\|message\|>|<\|channel>thought"
)
_CLOSES = (
    r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<channel\|>"
)
_TAG = re.compile(rf"(?P<quoted>`(?:{_OPENS}|{_CLOSES})`)|(?P<opens>{_OPENS})|{_CLOSES}", re.IGNORECASE)
# An answer may well use these words as tags of its own, so they mark reasoning only at the very start.
_LEADING = re.compile(r"\s*<(reasoning|thought)>.*?(?:(?P<closed></\1>)|\Z)", re.DOTALL)
_ANY_TAG = re.compile(rf"{_OPENS}|{_CLOSES}|</?(?:reasoning|thought)>", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"`?(?:<[\w:|/<>]{0,80}|\[/?[A-Za-z]{0,5}\]?|◁/?\w{0,5}▷?)?`?\Z")


class SplitReply(NamedTuple):
    text: str
    """Without the reasoning."""
    reasoned: bool
    unfinished: bool
    """The reply ended inside its reasoning, so any calls that the server found in it are drafts."""


def split_reasoning(reply: str) -> SplitReply:
    position, kept, inside = 0, "", False
    if leading := _LEADING.match(reply):
        position, inside = leading.end(), not leading["closed"]
    for tag in _TAG.finditer(reply, position):
        if tag["quoted"] or (inside and tag["opens"]):
            continue
        if not inside and _is_json(reply[position:]):  # The tags that are left are inside its strings.
            break
        if tag["opens"]:
            kept += reply[position : tag.start()]
        elif not inside:
            kept = ""  # It closes reasoning that began in the prompt.
        position, inside = tag.end(), bool(tag["opens"])
    if not position:
        return SplitReply(reply, reasoned=False, unfinished=False)
    return SplitReply((kept if inside else kept + reply[position:]).strip(), reasoned=True, unfinished=inside)


def opens_in_prompt(reply: str) -> bool:
    """Whether the reply began inside its reasoning, with no tag to say so."""
    first = next((tag for tag in _TAG.finditer(reply) if not tag["quoted"]), None)
    return first is not None and not first["opens"] and split_reasoning(reply).reasoned


class ReasoningFilter:
    """Passes on the text of a reply that is still being written, without its reasoning."""

    def __init__(self, draft: Draft, *, inside: bool) -> None:
        """With `inside`, the reply is expected to begin in its reasoning."""
        self._draft = draft
        self._inside = inside
        self._read: list[str] = []
        self._passed: list[str] = []
        self._held = ""

    def add(self, piece: str) -> None:
        text = self._held + piece
        unfinished = _UNFINISHED_TAG.search(text)
        length = unfinished.start() if unfinished else len(text)
        text, self._held = text[:length], text[length:]
        self._read.append(text)
        if _ANY_TAG.search(text):
            text = self._after_tag()
        elif self._inside:
            return
        if text:
            self._passed.append(text)
            self._draft.add(text)

    def hear_reasoning_apart(self) -> None:
        """The server has a field for reasoning, so the text does not begin with any."""
        self._inside &= bool(self._read)

    def _after_tag(self) -> str:
        """The text that is new, now that the whole reply so far has been read again."""
        reply, passed = "".join(self._read), "".join(self._passed).lstrip()
        said = split_reasoning(reply)
        self._inside = said.unfinished if said.reasoned else self._inside
        if self._inside:
            return ""
        text = (said.text + reply[len(reply.rstrip()) :] if said.reasoned else reply).lstrip()
        if text.startswith(passed):
            return text[len(passed) :]
        self._passed = []
        self._draft.clear()
        return text


def _is_json(text: str) -> bool:
    text = text.strip().removeprefix("```json").strip("`\n ")
    with suppress(InputError):
        return isinstance(values.decode(text), dict | list)
    return False

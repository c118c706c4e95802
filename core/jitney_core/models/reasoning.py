"""Reasoning that a model wrote among its text. It holds drafts and rejected calls, so nothing may be read from it.

Most servers give reasoning in a field of its own. The rest leave it in the text, between tags. Some chat templates put
the opening tag in the prompt, and then the reply has only the closing one.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from jitney_core import values
from jitney_core.errors import InputError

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


def _is_json(text: str) -> bool:
    text = text.strip().removeprefix("```json").strip("`\n ")
    with suppress(InputError):
        return isinstance(values.decode(text), dict | list)
    return False

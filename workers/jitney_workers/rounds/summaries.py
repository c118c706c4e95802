"""An earlier call in one line, which keeps the ids and numbers that a later round may need."""

import re
from typing import NamedTuple

from jitney_core import values
from jitney_core.text.tokens import count_tokens, cut_to
from jitney_workers.rounds.toolbox import Outcome

_FIGURE = re.compile(r"""(?:(?<!\w)(\w{1,40})"?: ?"?)?(?<![\w-])(-?(?=[\w@./:#-]{0,60}?[\d@])\w[\w@./:#-]{0,60}+)""")
_CODE = re.compile(r"""(?<!\w)(\w{0,40}(?:id|code|reference|number))": ?"([^\d"@]{1,60})\"""", re.IGNORECASE)
_OPENING_TOKENS = 40
_FIGURES_TOKENS = 160


class Summary(NamedTuple):
    line: str
    tokens: int
    failed: bool
    wrote: bool
    call: str
    """The line without the result."""

    def without_result(self) -> "Summary":
        line = f"{self.call} {'may have taken effect' if self.failed else 'is done'}"
        return self._replace(line=line, tokens=count_tokens(line)) if len(line) < len(self.line) else self


def summarise(outcome: Outcome) -> Summary:
    arguments = _gist(values.encode(outcome.action.arguments).decode())
    call = f"- {outcome.action.name}({arguments})"
    line = f"{call} gave {_gist(outcome.text)}"
    return Summary(line, count_tokens(line), outcome.failed, outcome.wrote, call)


def _gist(text: str) -> str:
    """How a text opens, and then the ids and numbers in the rest of it, each with its label."""
    text = " ".join(text.split())
    if len(text) <= 3 * _OPENING_TOKENS:
        return text
    opening = cut_to(text, _OPENING_TOKENS)
    found = [match for pattern in (_CODE, _FIGURE) for match in pattern.finditer(text)]
    later = [(match[1], match[2].rstrip(".:")) for match in found if match.end() >= len(opening.removesuffix(" …"))]
    later.sort(key=lambda figure: not any(map(str.isalpha, figure[1])))  # Ids before plain numbers.
    figures = ", ".join(dict.fromkeys(f"{label} {figure}" if label else figure for label, figure in later))
    return f"{opening} {cut_to(figures, _FIGURES_TOKENS)}".strip()

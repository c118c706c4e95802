"""Where the arguments of a model agent's write came from, for a tool that has `corroborate=`.

The model is not asked. A value needs no support if the sender, the instructions or a tool gave it. Any other is traced
to memory, and whatever cannot be shown to be safe goes to a person.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from jitney_core.errors import shorten
from jitney_core.models import Action
from jitney_core.services.memory import MEMORY_ID, SHOWN_IDS, TRACE, TRACED_AT_ONCE, Evidence, Testimony, Trace
from jitney_core.services.memory_facade import if_memory_answers
from jitney_core.services.tools import EVERY_ARGUMENT, Corroborate
from jitney_core.tasks.reviews import Question
from jitney_core.values import Json
from jitney_workers.attempt import Attempt
from jitney_workers.calls.findings import NOT_SOURCES, SEARCH, Finding, leaves_of

_NUMBERED = re.compile(r"\d{3}|@")
"""A key like this is a value, as in a map of accounts to amounts, and not the name of a field."""
_VALUE_CHARACTERS = 300
_DOUBTS_SHOWN = 5
_MEMORIES_SHOWN = 5


@dataclass
class Grounds:
    attempt: Attempt
    stated: list[Json] = field(default_factory=list)
    """By the sender, or in the agent's instructions."""
    passed_on: Json = None
    """The step's input. An earlier step may have taken it from memory."""
    findings: list[Finding] = field(default_factory=list)
    """Those of earlier rounds, since the model had not seen the others when it chose the arguments."""
    shown: list[str] = field(default_factory=list)
    """The ids of the memories that the model has been shown."""
    is_reminded: bool = False
    """It has been shown something that may come from memory: a search, a conversation or a hand-off."""
    has_searched: bool = False

    def note(self, action: Action, result: str, *, is_page: bool) -> None:
        """Take in a call's result. A page does not say whose it is, so after a search it may hold memories."""
        if action.name == SEARCH or (is_page and self.has_searched):
            self.shown += MEMORY_ID.findall(result)
            self.is_reminded = self.has_searched = True
        elif action.name not in NOT_SOURCES:
            self.findings.append(Finding(action.arguments, result))

    async def question(self, required: Corroborate) -> Question | None:
        """What a person must approve before the write, if anything."""
        doubts = []
        for name, argument in required.question.arguments.items():
            if needed := required.sources.get(name) or required.sources.get(EVERY_ARGUMENT):
                doubts += await self._doubts(name, argument, needed, is_named=name in required.sources)
        if not doubts:
            return None
        return replace(required.question, text="\n".join([required.question.text, *doubts[:_DOUBTS_SHOWN]]))

    async def _doubts(self, name: str, argument: Json, needed: int, *, is_named: bool) -> list[str]:
        from jitney_core.text.claims import claim_of

        if is_named and isinstance(argument, bool) and (self.shown or self.is_reminded):
            return [f"{name} is a yes or a no, which cannot be traced to a source."]
        if len(values := _values_in(argument, with_words=is_named)) > TRACED_AT_ONCE:
            return [f"{name} has {len(values):,} values, and only {TRACED_AT_ONCE} can be traced."]
        if not (values := [it for it in values if not self._is_given(it)]):
            return []
        request = Trace([it[:_VALUE_CHARACTERS] for it in values], list(dict.fromkeys(self.shown))[-SHOWN_IDS:])
        traced = await if_memory_answers(self.attempt.request(TRACE, request))
        if traced is None or traced.degraded:
            return [f"Memory could not be searched in full, so {name} could not be checked."]
        doubts = []
        for value, evidence in zip(values, traced.evidence, strict=True):
            if _is_in(value, traced.sent):
                continue
            opening, figures = f"{name}: {shorten(value, 100)!r}", claim_of(value).figures
            if evidence:
                # A short number may stand in unrelated memories, and any of them may be where the model read it.
                is_unique = any(it.kind == "id" for it in figures)
                if fault := _fault_in(evidence, needed, one_is_enough=is_unique):
                    doubts.append("\n".join([f"{opening} {fault}", *_memories_in(evidence)]))
            elif (self.shown or self.is_reminded) and (figures or is_named) and not _is_in(value, self.passed_on):
                doubts.append(f"{opening} is in no memory, result or request as it stands. It may be derived from one.")
        return doubts

    def _is_given(self, value: str) -> bool:
        return _is_in(value, self.stated) or any(finding.gives(value) for finding in self.findings)


def _values_in(argument: Json, *, with_words: bool) -> list[str]:
    """Each figure of a text is traced by itself, and a text that has none is traced whole.

    `with_words` traces a text that has both whole too, since the number of "12 Baker Street" says little.
    """
    from jitney_core.text.claims import claims_in

    values = []
    for leaf in (*leaves_of(argument), *filter(_NUMBERED.search, _keys_in(argument))):
        claims = claims_in(leaf)
        figures = [it.text[one.start : one.end] for it in claims for one in (*it.figures, *it.retired)]
        values += [*figures, *(it.text for it in claims if with_words and it.words)] if figures else [leaf]
    return [value for value in dict.fromkeys(values) if value.strip()]


def _keys_in(argument: Json) -> Iterator[str]:
    if isinstance(argument, dict):
        yield from argument
    if isinstance(argument, dict | list):
        for part in argument.values() if isinstance(argument, dict) else argument:
            yield from _keys_in(part)


def _is_in(value: str, given: Json) -> bool:
    return Finding(None, given).gives(value)


def _fault_in(evidence: Sequence[Evidence], needed: int, *, one_is_enough: bool) -> str:
    if any(it.contradicted_by or not it.is_affirmed for it in evidence):
        return "comes from memory, and is contradicted."
    counts = [len(it.agreed_by) for it in evidence]
    if (count := max(counts) if one_is_enough else min(counts)) < needed:
        return f"comes from memory, and has {count} of the {needed} independent sources that it needs."
    return ""


def _memories_in(evidence: Sequence[Evidence]) -> Iterator[str]:
    for it in evidence[:_MEMORIES_SHOWN]:
        yield f"- {_quoted(it.memory)}"
    against = {other.id: other for it in evidence for other in it.contradicted_by}
    for other in list(against.values())[:_MEMORIES_SHOWN]:
        yield f"- Against it, {_quoted(other)}"


def _quoted(memory: Testimony) -> str:
    source = repr(shorten(memory.source, 100)) if memory.source else "no source"
    return f"memory {memory.id} ({source}, {memory.at:%Y-%m-%d}): {memory.text!r}"

"""A lesson is shown to every later plan, so the sources that it cites must be real."""

import re

from jitney_core.errors import Rejected, shorten
from jitney_core.services.citations import cited_in, folded
from jitney_core.services.memory_facade import CitationCheck
from jitney_core.text.words import UNSPACED
from jitney_supervisor.agents.context import WorkerContext
from jitney_supervisor.agents.reflector.briefs import ReviewBrief

_LETTER = rf"(?:(?!{UNSPACED.pattern})[\w.-])"
_FILE = re.compile(
    # Chinese puts no space before a name, so one in Latin letters starts where they do.
    rf"(?P<name>(?:(?<!{_LETTER})(?=\w){_LETTER}+?|(?<![\w.-]){UNSPACED.pattern})"
    r"\.(?:pdf|docx?|md|txt|html?|xlsx?|pptx?))(?![a-z\d])"
    r"(?P<part>,? ?(?:§|section|clause|article) ?\d+(?:\.\d+)*| ?第.{1,8}?[条章节款])?",
    re.IGNORECASE,
)
_TITLE = re.compile(r"《(?P<name>[^《》\n]+)》(?P<part>第.{1,8}?[条章节款])?")


async def may_be_kept(ctx: WorkerContext, lesson: str, brief: ReviewBrief) -> bool:
    if not (cited := _sources_of(lesson, brief)):
        return True
    check = CitationCheck(ctx.memory)
    checked = await check.check(cited)
    if checked.forbidden or not checked.unknown:
        return not checked.forbidden
    question = (
        f"A lesson from task {brief.task_id} cites {shorten(', '.join(checked.unknown), 500)}, not found in memory. "
        f"Keep the lesson? A no forbids citing that again.\nThe lesson: {lesson}"
    )
    try:
        accepted: bool = await ctx.ask(question, returns=bool)
    except Rejected as rejection:
        if rejection.code != "rejected":  # An expiry says nothing about the sources.
            return False
        accepted = False
    await check.judge(checked.unknown, accepted=accepted)
    return accepted


def _sources_of(lesson: str, brief: ReviewBrief) -> list[str]:
    """A model that ignores the form of a citation still names a document. One that the task used is no invention."""
    cited = cited_in(lesson)
    known = folded(" ".join([*cited, brief.text, *brief.steps]))
    named = [*_TITLE.finditer(lesson), *_FILE.finditer(_TITLE.sub(" ", lesson))]
    return [*cited, *dict.fromkeys(it["name"] + (it["part"] or "") for it in named if folded(it["name"]) not in known)]

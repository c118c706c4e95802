"""`jitney reviews`: the questions that wait for a person."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from jitney.cli import options
from jitney.cli.exits import FAILED
from jitney.cli.invocation import Commands, Invocation
from jitney.cli.options import ListsByDefault
from jitney_core.errors import InputError, JitneyError

if TYPE_CHECKING:
    from jitney.client import Review

commands = Commands(cls=ListsByDefault, help="List and answer the questions that wait for a person.")

ReviewId = Annotated[str | None, Argument(metavar="[ID]", help="The review's id.")]
OfTask = Annotated[str | None, Option("--task", metavar="ID", help="Only this task's.")]
ForTool = Annotated[str | None, Option("--tool", metavar="NAME", help="Only those about this tool.")]
InQueue = Annotated[str | None, Option("--queue", metavar="NAME", help="Only those in this queue.")]

_OUTCOMES = {
    "applied": "Review {id} is {verdict}.{choice}",
    "pending": "Review {id} will be {verdict} once a supervisor reads the answer.{choice}",
}


@dataclass(frozen=True)
class _Settling:
    """The flags of every command that settles reviews."""

    task: OfTask = None
    tool: ForTool = None
    by: Annotated[
        str, Option("--by", metavar="NAME", show_default=False, help="Who answers. Default: your login name.")
    ] = ""
    comment: Annotated[str, Option("--comment", metavar="TEXT", help="For the journal.")] = ""


@commands.add("list")
async def list_reviews(
    invocation: Invocation,
    task: OfTask = None,
    tool: ForTool = None,
    queue: InQueue = None,
    tenant: options.TenantFilter = None,
) -> None:
    """List the open reviews, oldest first."""
    from jitney.cli.display.reviews import review_card, review_fields
    from jitney.cli.display.text import show

    async with invocation.client() as client:
        found = [
            it for it in await client.reviews.list(task_id=task, tenant=tenant, queue=queue) if tool in (None, it.tool)
        ]
    invocation.reply_list(found, lambda _: show(*map(review_card, found)), "Nothing awaits review.", review_fields)


@commands.add()
@options.with_flags("flags", _Settling)
async def approve(invocation: Invocation, review_id: ReviewId = None, *, flags: _Settling) -> int:
    """Approve a review, or with --task and --tool all of a task's for one tool. A write in doubt runs again."""
    return await _settle(
        invocation, review_id, flags, "approved", lambda it: it.approve(by=flags.by, comment=flags.comment)
    )


@commands.add()
@options.with_flags("flags", _Settling)
async def reject(invocation: Invocation, review_id: ReviewId = None, *, flags: _Settling) -> int:
    """Reject a review, or with --task and --tool all of a task's for one tool."""
    return await _settle(
        invocation, review_id, flags, "rejected", lambda it: it.reject(by=flags.by, comment=flags.comment)
    )


@commands.add(context_settings={"ignore_unknown_options": True})  # So that -5 is a value.
@options.with_flags("flags", _Settling)
async def answer(
    invocation: Invocation,
    words: Annotated[list[str], Argument(metavar="[ID] VALUE", help="The review's id, and JSON or plain text.")],
    flags: _Settling,
) -> int:
    """Answer a question, correct a result, or give the result of a write in doubt."""
    from jitney.cli.batch.review_prompt import typed_value

    *ids, typed = words
    if len(ids) > 1 or typed.startswith("--") or not (ids or flags.task):
        raise InputError(f"Give a review's id and one value, not {' '.join(words)!r}. Quote a value that has spaces.")

    def send(review: "Review") -> Awaitable[str]:
        return review.answer(typed_value(review, typed), by=flags.by, comment=flags.comment)

    return await _settle(invocation, ids[0] if ids else None, flags, "answered", send)


async def _settle(
    invocation: Invocation,
    review_id: str | None,
    flags: _Settling,
    verdict: str,
    send: Callable[["Review"], Awaitable[str]],
) -> int:
    from jitney.cli.display.text import show, show_json

    if review_id is None and not (flags.task and flags.tool):
        raise InputError("Give a review's id, or both --task and --tool.")
    async with invocation.client() as client:
        listed = await client.reviews.list(task_id=flags.task)
        chosen = [it for it in listed if review_id in (None, it.id) and flags.tool in (None, it.tool)]
        if not chosen:
            raise JitneyError(f"No such review is open. It may be settled already: see {invocation.suggest('reviews')}")
        if verdict == "approved":
            _check_repeats(chosen, is_named=review_id is not None)
        outcomes = dict(zip((it.id for it in chosen), await asyncio.gather(*map(send, chosen)), strict=True))
    if invocation.json:
        show_json([{"id": settled, "outcome": outcome} for settled, outcome in outcomes.items()])
    else:
        for review in chosen:
            line = _OUTCOMES.get(outcomes[review.id], "Review {id} was settled by someone else.")
            named = [f" {it.label}: {it.effect}" for it in review.choices if it.verdict == verdict != "answered"]
            show(line.format(id=review.id, verdict=verdict, choice="".join(named)))
    return 0 if _OUTCOMES.keys() >= set(outcomes.values()) else FAILED


def _check_repeats(reviews: list["Review"], *, is_named: bool) -> None:
    """A write is repeated only for a review that is named by its id, and on a terminal only once that is confirmed."""
    from jitney.cli.batch.review_prompt import can_ask
    from jitney.cli.display.reviews import review_card
    from jitney.cli.display.text import show

    for review in reviews:
        for choice in (it for it in review.choices if it.repeats):
            if not is_named:
                raise InputError(
                    f'Nothing was approved. To approve review {review.id} means "{choice.label}". {choice.effect} '
                    "Settle it by its id first."
                )
            if can_ask():
                show(review_card(review))
                if not confirm(f"{choice.label}?"):
                    raise JitneyError(f"Review {review.id} is still open.")

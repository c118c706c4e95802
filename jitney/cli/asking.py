"""Reviews answered by the person at the keyboard."""

import asyncio
import os
import select
import sys
from contextlib import suppress

from jitney.cli.display.reviews import review_card, shows_arguments
from jitney.cli.display.text import note, on_terminal, one_line, out, safe, show
from jitney.cli.login import login_name
from jitney.client import Client, Review
from jitney_core import schemas, values
from jitney_core.errors import InputError
from jitney_core.values import Json

_KEYBOARD_SECONDS = 0.05
_LOOKS_PER_CHECK = 20
_YES, _NO = ("y", "yes"), ("n", "no")


def can_ask() -> bool:
    """A job in the background has a terminal too, but reading from it would stop the process."""
    try:
        return on_terminal() and sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (AttributeError, OSError):
        return False


def typed_value(review: Review, typed: str) -> Json:
    """JSON where the question takes that, and otherwise the text itself, so that `00123` and `42` can be names."""
    with suppress(InputError):
        value = values.decode(typed)
        if not (review.returns and schemas.faults(review.returns, value)):
            return value
        if schemas.faults(review.returns, typed):
            return value  # Neither fits, and the fault of this one says more.
    return typed


async def ask(client: Client, review: Review, task_text: str) -> bool:
    """False if the person leaves it for later."""
    import termios

    takes_value = review.kind == "question" and (review.returns or {}).get("type") != "boolean"
    wording = "Yes or no? [y/n]" if review.kind == "question" else "Approve? [y/n]"
    prompt = f"  {'Your answer' if takes_value else wording} (Enter leaves it for later): "
    if review.kind == "confirm" and shows_arguments(review):
        prompt = f"{review.text} [y/n] "
        if task_text:
            show(one_line(task_text, "italic cyan"))
    else:
        show(review_card(review, task_text))
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A key pressed before the question was shown is no answer to it.
    while True:
        out.print(safe(prompt, "bold"), end="", soft_wrap=True)
        line = await _read_line(client, review)
        out.line()
        if line is None:
            note("  It was settled elsewhere.")
            return True
        if not line:
            return False
        try:
            await _settle(review, line, takes_value=takes_value)
        except InputError as error:
            note(f"  {error}", "red")
        else:
            return True


async def _settle(review: Review, line: str, *, takes_value: bool) -> None:
    by = login_name()
    if takes_value:
        await review.answer(typed_value(review, line), by=by)
    elif line.lower() not in (*_YES, *_NO):
        raise InputError("Type y or n.")
    elif review.kind == "question":
        await review.answer(line.lower() in _YES, by=by)
    elif line.lower() in _YES:
        await review.approve(by=by)
    else:
        await review.reject(by=by)


async def _read_line(client: Client, review: Review) -> str | None:
    """None once the review is no longer open. It polls, since a thread blocked on the keyboard cannot be stopped."""
    while any(it.id == review.id for it in await client.reviews.list(task_id=review.task_id)):
        for _ in range(_LOOKS_PER_CHECK):
            if select.select([sys.stdin], [], [], 0)[0]:
                return os.read(sys.stdin.fileno(), 65_536).decode(sys.stdin.encoding, "replace").strip()
            await asyncio.sleep(_KEYBOARD_SECONDS)
    return None

"""Reviews answered by the person at the keyboard."""

import asyncio
import os
import select
import sys
from contextlib import suppress

from jitney.cli.display.reviews import review_card, shows_arguments
from jitney.cli.display.text import note, on_terminal, one_line, out, safe, show
from jitney.client import Client, Review
from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.values import Json, schemas

_KEYBOARD_SECONDS = 0.05
_POLLS_PER_CHECK = 20
_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}


def can_ask() -> bool:
    """A job in the background has a terminal too, but reading from it would stop the process."""
    try:
        return on_terminal() and sys.stdin.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (AttributeError, OSError):
        return False


def typed_value(review: Review, typed: str) -> Json:
    """JSON where the question takes that, and otherwise the text itself, so that `00123` and `42` can be names."""
    said = _BOOLEANS.get(typed.strip().lower())
    takes_booleans = not schemas.faults(review.returns, said) if review.returns else review.kind == "question"
    if said is not None and takes_booleans:
        return said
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

    prompt = f"  {_wording(review)} (Enter leaves it for later): "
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
            await _settle(review, line)
        except InputError as error:
            note(f"  {error}", "red")
        else:
            return True


def _wording(review: Review) -> str:
    if review.kind == "question":
        return "Yes or no? [y/n]" if (review.returns or {}).get("type") == "boolean" else "Your answer"
    choices = {choice.verdict: choice for choice in review.choices}
    if choices["approved"].repeats:
        return f'Type "{choices["rejected"].label.lower()}" or "{choices["approved"].label.lower()}"'
    return f"{choices['approved'].label}? [y/n]"


async def _settle(review: Review, line: str) -> None:
    if review.kind == "question":
        await review.answer(typed_value(review, line))
        return
    choices = {choice.verdict: choice for choice in review.choices}
    words = {choices["approved"].label.lower(): True, choices["rejected"].label.lower(): False}
    # A bare yes could mean "yes, it took effect", so it must never repeat a write.
    approves = (words if choices["approved"].repeats else words | _BOOLEANS).get(line.lower())
    if approves is None:
        raise InputError("Type one of those in full." if choices["approved"].repeats else "Type y or n.")
    await (review.approve() if approves else review.reject())


async def _read_line(client: Client, review: Review) -> str | None:
    """None once the review is no longer open. It polls, since a thread blocked on the keyboard cannot be stopped."""
    while any(it.id == review.id for it in await client.reviews.list(task_id=review.task_id)):
        for _ in range(_POLLS_PER_CHECK):
            if select.select([sys.stdin], [], [], 0)[0]:
                return os.read(sys.stdin.fileno(), 65_536).decode(sys.stdin.encoding, "replace").strip()
            await asyncio.sleep(_KEYBOARD_SECONDS)
    return None

"""`jitney erase`: remove a user's data, or a whole tenant's."""

from typing import TYPE_CHECKING, Annotated

from typer import Option, confirm

from jitney.cli.invocation import Commands, Invocation
from jitney_core.errors import InputError, JitneyError

if TYPE_CHECKING:
    from jitney_core.crew.erasures import Erasure, Subject

commands = Commands()


@commands.add()
async def erase(
    invocation: Invocation,
    tenant: Annotated[str, Option("--tenant", metavar="NAME", help="Whose data. Alone, the whole tenant.")] = "",
    user: Annotated[str | None, Option("--user", metavar="NAME", help="Only this user's.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Erase without asking.")] = False,
    no_wait: Annotated[bool, Option("--no-wait", help="Store the order, and return at once.")] = False,
    receipt: Annotated[str | None, Option("--receipt", metavar="ID", help="Show an earlier order's receipt.")] = None,
) -> None:
    """End a user's or a tenant's tasks, remove their data for good, and print a receipt."""
    from jitney.cli.display.text import note
    from jitney_core.crew.erasures import Subject

    if receipt is None:
        (subject := Subject(tenant, user)).check()
        if not yes:
            _ask_first(subject)
    elif tenant or user is not None:
        raise InputError("--receipt shows an earlier order, so it takes no --tenant or --user.")
    async with invocation.client() as client:
        if receipt is None:
            receipt = (await client.erase(tenant=tenant, user=user, wait=False)).id
            note(
                "The order is stored. A running supervisor carries it out, even if you stop this command. "
                f"For the receipt: {invocation.suggest('erase', '--receipt', receipt)}"
            )
        erasure = await client.erasure(receipt, wait=not no_wait)
    invocation.reply(erasure, _in_words(erasure))


def _ask_first(subject: "Subject") -> None:
    from jitney.cli.batch.review_prompt import can_ask

    if not can_ask():
        raise InputError("Nothing was erased. It cannot be undone, so add --yes.")
    whose = "the whole" if subject.user is None else f"user {subject.user!r} of"
    if not confirm(f"Erase {whose} tenant {subject.tenant!r} for good?"):
        raise JitneyError("Nothing was erased.")


def _in_words(erasure: "Erasure") -> str:
    if erasure.finished_at is None:
        return f"Erasure {erasure.id} has not finished."
    lines = [f"Erasure {erasure.id} has finished.", "Removed:"]
    lines += [f"  {count:>7,}  {kind.replace('_', ' ')}" for kind, count in erasure.removed.items()]
    if erasure.unsettled:
        lines += ["Erased with a write in doubt, or not undone:", *(f"  {id}" for id in erasure.unsettled)]
    return "\n".join([*lines, "Remains:", *(f"  {sentence}" for sentence in erasure.remains)])

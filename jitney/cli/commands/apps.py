"""`jitney apps`: the apps that the crew remembers."""

from typing import Annotated

from typer import Argument

from jitney.cli.invocation import Commands, Invocation

commands = Commands(no_args_is_help=True, help="Retire apps that will not come back.")


@commands.add()
async def retire(
    invocation: Invocation, name: Annotated[str, Argument(metavar="NAME", help="The app's name.")]
) -> None:
    """Forget a stopped app's playbooks, schedules, agents and tools. If it starts again, it is learned again."""
    from jitney.stale_apps import retire_app

    await retire_app(invocation.settings, name)
    invocation.reply({"retired": name}, f"Retired {name}.")

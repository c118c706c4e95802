"""`jitney store`: moving a crew from one store to another."""

from typing import Annotated

from typer import Argument, Option

from jitney.cli.invocation import Commands, Invocation

commands = Commands(no_args_is_help=True, help="Move a stopped crew to another store.")


@commands.add()
async def copy(
    invocation: Invocation,
    source: Annotated[str, Argument(metavar="FROM", help="The URL of the crew's store.")],
    target: Annotated[str, Argument(metavar="TO", help="The URL of a store that does not have this namespace yet.")],
    from_bus: Annotated[
        str | None, Option(metavar="URL", help="The bus so far. Default: the one in FROM's folder, or else --bus.")
    ] = None,
) -> None:
    """Copy a stopped crew to another store, and verify the copy. --bus is the bus that it will use there."""
    from jitney.operations.store_copy import copy_crew, has_file
    from jitney_core.settings import load_settings

    settings = invocation.settings
    old_bus = from_bus or (source if has_file(source, settings.namespace, "bus") else settings.bus)
    new_bus = settings.bus
    if "bus" not in settings.model_fields_set:
        new_bus = target if target.startswith("sqlite://") else old_bus
    old, new = (
        load_settings(**{**invocation.flags, "bus": bus, "store": store})
        for bus, store in ((old_bus, source), (new_bus, target))
    )
    done = await copy_crew(old.model_copy(update={"partitions": None}), new)
    invocation.reply(
        done,
        f"Copied and verified {done.rows:,} rows ({done.size_bytes:,} bytes), and carried {done.records:,} unread "
        f"records. The crew has {done.partitions} partitions. Start it with:\n"
        f"JITNEY_BUS={done.bus} JITNEY_STORE={done.store}",
    )


@commands.add()
async def reopen(invocation: Invocation) -> None:
    """Let a crew run again on the store that it was copied from. Only if it has never run on the copy."""
    from jitney.operations import store_copy

    reopened = await store_copy.reopen(invocation.settings)
    text = "The crew can run here again. Delete the copy." if reopened else "No crew was moved from this store."
    invocation.reply({"reopened": reopened}, text)

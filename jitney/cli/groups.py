"""Groups of subcommands."""

from typing import Any

from typer.core import TyperGroup


class ListsByDefault(TyperGroup):
    """`jitney reviews --json` is `jitney reviews list --json`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_completing = ctx.resilient_parsing and not args
        if not is_completing and (not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)):
            args = ["list", *args]
        return super().parse_args(ctx, args)

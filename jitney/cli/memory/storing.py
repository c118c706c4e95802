"""Storing many memories, with a progress bar on a terminal."""

from collections.abc import Collection, Sequence

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from jitney.cli.display.text import err
from jitney_core.services.memory import Remember
from jitney_core.services.memory_facade import Curator, Memory


async def store_all(memory: Memory, memories: Sequence[Remember]) -> set[str]:
    ids: set[str] = set()
    columns = (BarColumn(complete_style="cyan"), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as progress:
        bar = progress.add_task("", total=len(memories))
        async for batch in Curator(memory).remember_all(memories):
            ids.update(batch)
            progress.advance(bar, len(batch))
    return ids


async def forget_dropped(
    memory: Memory, tenant: str, scope: str, prefixes: Sequence[str], kept: Collection[str]
) -> int:
    """Forget the passages that the files with these key prefixes no longer have."""
    dropped = [
        it.id
        for it in (await Curator(memory).everything(tenant, scope) if prefixes else [])
        if (it.key or "").startswith(tuple(prefixes)) and it.id not in kept and not it.superseded_by
    ]
    return sum([await memory.forget(id, tenant=tenant) for id in dropped])

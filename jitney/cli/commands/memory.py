"""`jitney memory`: fill, search, check and move long-term memory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jitney.cli.exits import FAILED
from jitney.cli.invocation import Commands, Invocation
from jitney.cli.options import Hints, with_hints
from jitney_core.errors import InputError

if TYPE_CHECKING:
    from jitney_core.services.memory_facade import Memory

commands = Commands(no_args_is_help=True, help="Add to, search, audit, forget and move long-term memory.")

Tenant = Annotated[str | None, Option("--tenant", metavar="NAME", help="Whose memory.")]
Scope = Annotated[str | None, Option("--scope", metavar="NAME", help="Which part of it.")]
User = Annotated[str | None, Option("--user", metavar="NAME", help="Only for this user's tasks.")]
Source = Annotated[str, Argument(metavar="NAME", help="A source, as it is cited.")]
OfKind = Annotated[Literal["fact", "preference", "document", "plan", "lesson"] | None, Option("--kind")]


@commands.add()
@with_hints
async def add(
    invocation: Invocation,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders. - is a pipe of records.")],
    tenant: Tenant = None,
    scope: Scope = None,
    kind: OfKind = None,
    *,
    hints: Hints,
) -> None:
    """Remember documents section by section, and tables and JSON row by row."""
    from jitney.cli.display.text import note
    from jitney.cli.memory.files import Defaults, key_prefix, read_paths
    from jitney.cli.memory.storing import forget_dropped, store_all

    found = read_paths(paths, Defaults(tenant, scope or "", kind, hints))
    for reason in found.passed_over:
        note(f"Passed over: {reason}", "yellow")
    async with _memory(invocation) as memory:
        ids = await store_all(memory, found.memories)
        prefixes = [key_prefix(document) for document in found.documents]
        dropped = await forget_dropped(memory, tenant or "", scope or "", prefixes, ids)
    _report(invocation, remembered=len(ids), forgotten=dropped)


@commands.add()
async def search(
    invocation: Invocation,
    query: Annotated[str, Argument(metavar="QUERY")],
    tenant: Tenant = None,
    scope: Scope = None,
    kind: OfKind = None,
    k: Annotated[int, Option("-k", metavar="N", help="How many.")] = 10,
    corroborated: Annotated[
        int | None, Option("--corroborated", metavar="N", help="Only what this many independent sources support.")
    ] = None,
) -> None:
    """Recall memories, and show why each ranked."""
    from jitney.cli.display.text import joined, note, one_line, safe, show, show_json

    async with _memory(invocation) as memory:
        hits = await memory.recall(query, tenant=tenant, scope=scope, kind=kind, k=k, corroborated=corroborated)
    if hits.degraded:
        note("Part of the search is down, so better matches may exist.", "yellow")
    if invocation.json:
        show_json(list(hits))
        return
    for hit in hits:
        about = [hit.id, hit.kind, hit.scope, hit.source, f"{hit.at:%Y-%m-%d}"]
        why = ", ".join(f"{signal} {part:+.2f}" for signal, part in hit.why.items())
        show(joined(one_line(f"{hit.score:.2f}", "bold"), one_line(hit.text)))
        show(safe("      ") + one_line(" · ".join(filter(None, [*about, why])), "dim"))
        if hit.agreed_by:
            show(safe("      ") + one_line(f"agreed by {', '.join(hit.agreed_by)}", "green"))
        for other in hit.contradicted_by:
            show(safe("      ") + one_line(f"contradicted by {other.source or other.id}: {other.text}", "yellow"))
    if not hits:
        note("Nothing there has that much support." if corroborated else "Nothing is remembered there.")


@commands.add()
async def audit(invocation: Invocation, tenant: Tenant = None, scope: Scope = None) -> None:
    """List memories that are stale, contradicted or of low confidence."""
    from jitney.cli.display.text import note, one_line, show_json, show_table
    from jitney_core.services.memory_facade import Curator

    async with _memory(invocation) as memory:
        findings = await Curator(memory).audit(tenant, scope)
    if invocation.json:
        show_json(findings)
    elif findings:
        rows = ([one_line(cell) for cell in (it.id, it.problem, f"{it.text} ({it.reason})")] for it in findings)
        show_table(("id", "problem", "text"), rows)
    else:
        note("No memory is stale, contradicted or of low confidence.")


@commands.add()
async def invented(invocation: Invocation, tenant: Tenant = None, user: User = None) -> None:
    """List the sources that models cited and memory lacks, and which of them are forbidden."""
    from jitney.cli.display.text import note, one_line, show_json, show_table

    async with _memory(invocation) as memory:
        entries = await memory.invented_sources(tenant=tenant, user=user)
    if invocation.json:
        show_json(entries)
    elif entries:
        rows = ((it.forbidden or "not yet", f"{it.failures:,}", it.user, it.name) for it in entries)
        show_table(("forbidden", "failures", "user", "source"), ([one_line(cell) for cell in row] for row in rows))
    else:
        note("No source is counted as invented.")


@commands.add()
async def forbid(invocation: Invocation, name: Source, tenant: Tenant = None, user: User = None) -> None:
    """Have prompts forbid a source, and checks refuse it."""
    async with _memory(invocation) as memory:
        await memory.forbid_source(name, tenant=tenant, user=user)
    invocation.reply({"forbidden": name}, f"Citing {name!r} is forbidden.")


@commands.add()
async def allow(invocation: Invocation, name: Source, tenant: Tenant = None, user: User = None) -> int:
    """Take a source off the list of invented ones."""
    async with _memory(invocation) as memory:
        count = await memory.allow_source(name, tenant=tenant, user=user)
    invocation.reply({"removed": count}, f"{name!r} {'is off' if count else 'was not on'} the list.")
    return 0 if count else FAILED


@commands.add()
async def forget(
    invocation: Invocation,
    id: Annotated[str | None, Argument(metavar="[ID]", help="One memory's id.")] = None,
    tenant: Tenant = None,
    scope: Scope = None,
) -> int:
    """Erase one memory, a scope or a whole tenant."""
    if id is None and not tenant and not scope:  # An unset shell variable must not erase the default tenant.
        raise InputError("Nothing was named to forget. Give an id, or a --scope or --tenant that is not empty.")
    async with _memory(invocation) as memory:
        count = await memory.forget(id, tenant=tenant, scope=scope)
    _report(invocation, forgotten=count)
    return FAILED if id and not count else 0


@commands.add()
async def export(
    invocation: Invocation,
    output: Annotated[Path | None, Option("--output", "-o", metavar="PATH", help="A .jsonl or .json.")] = None,
    tenant: Annotated[str | None, Option("--tenant", metavar="NAME", help="Default: every tenant.")] = None,
    scope: Scope = None,
) -> None:
    """Write out memories, with their history and confidence, as JSON Lines."""
    import msgspec

    from jitney.cli.display.text import show_json
    from jitney.cli.files.writing import check_writable, write_rows
    from jitney_core.services.memory_facade import Curator

    if output:
        if output.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
            raise InputError(f"An export is JSON, so {output} will not do. End its name in .jsonl or .json.")
        check_writable(output)
    async with _memory(invocation) as memory:
        memories = await Curator(memory).everything(tenant, scope)
    if output:
        write_rows(output, msgspec.to_builtins(memories))
        _report(invocation, exported=len(memories))
    else:
        for it in memories:
            show_json(it)


@commands.add("import")
async def import_memories(
    invocation: Invocation,
    path: Annotated[Path, Argument(metavar="PATH", help="An export. - is a pipe.")],
    tenant: Annotated[str | None, Option("--tenant", metavar="NAME", help="Give them all to this one.")] = None,
) -> None:
    """Read an export back in. Doing so twice makes no copies."""
    from jitney.cli.memory.files import read_export
    from jitney.cli.memory.storing import store_all

    memories = read_export(path, tenant)
    async with _memory(invocation) as memory:
        ids = await store_all(memory, memories)
    _report(invocation, remembered=len(ids))


@asynccontextmanager
async def _memory(invocation: Invocation) -> AsyncIterator["Memory"]:
    """On SQLite there is often no crew running, so the command brings a memory service of its own."""
    if invocation.settings.bus.startswith("sqlite:"):
        from jitney.roles import run_roles

        async with run_roles(None, ["memory"], invocation.settings) as running:
            yield running.client.memory
    else:
        async with invocation.client() as client:
            yield client.memory


def _report(invocation: Invocation, **counts: int) -> None:
    first, *others = counts.items()
    shown = [first, *(item for item in others if item[1])]
    sentences = (f"{done.capitalize()} {n:,} {'memory' if n == 1 else 'memories'}." for done, n in shown)
    invocation.reply(counts, " ".join(sentences))

"""What the MCP and A2A servers share. Their callers are often models, which learn of playbooks from a list."""

from collections.abc import Iterable
from functools import lru_cache

from jitney.client.arguments import encode_signal
from jitney.web.scope import RequestScope
from jitney_core.errors import InputError, nearest, shorten
from jitney_core.plans.manifest import Catalogue, Manifest
from jitney_core.plans.model import Playbook
from jitney_core.tasks.repository import read_packed_manifests


async def catalogue_of(scope: RequestScope) -> Catalogue:
    """It follows the manifests that supervisors have stored, so a deploy needs no restart here."""
    return _unpacked(tuple((await read_packed_manifests(scope.tasks.store)).values()))


@lru_cache(maxsize=1)
def _unpacked(rows: tuple[bytes, ...]) -> Catalogue:
    return Catalogue(map(Manifest.unpack, rows))


def check_parameter_names(playbook: Playbook, given: Iterable[str]) -> None:
    """The supervisor checks the values. It would pass over an unknown name, such as a `dry_run` that is made up."""
    known = playbook.parameters.get("properties", {})
    if not playbook.parameters.get("additionalProperties") and (unknown := set(given) - known.keys()):
        name = shorten(min(unknown), 80)
        raise InputError(f"Playbook {playbook.name!r} has no parameter {name!r}. {nearest(name, known)}")


def check_size(scope: RequestScope, bytes_without_files: int) -> None:
    """A body may be larger than one of the HTTP API's only by the files in it."""
    if bytes_without_files > (limit := scope.settings.web.max_body_bytes):
        raise InputError(f"Without its files, the request is over {limit:,} bytes: see web.max_body_bytes.")


async def cancel(scope: RequestScope, task_id: str, reason: str, *, is_own: bool) -> None:
    """Whoever may submit could have given its task a key and replaced it, so to cancel its own gives no new power."""
    scope.identity.require("submit" if is_own else "operate", crew_wide=False)
    signal = encode_signal("cancel", {"reason": reason, "undo": True})
    await scope.transport.signal(task_id, signal, by=scope.actor())

"""The status of a task that is still on the bus. No supervisor has looked for its secrets yet, so that is done here."""

from contextlib import suppress

from jitney_core.errors import InputError, ServiceError
from jitney_core.plans.manifest import Catalogue
from jitney_core.services.blobs import Blobs, StoredChunks
from jitney_core.settings import Settings
from jitney_core.store import Store
from jitney_core.tasks.repository import read_manifests
from jitney_core.tasks.requests import Request, clamp_priority
from jitney_core.tasks.status import Status, TaskState
from jitney_core.values.redaction import redact
from jitney_core.values.secrets import texts_of
from jitney_core.wire import AgentMessage
from jitney_supervisor.decisions.secrets import SecretFinder


async def unread_status(message: AgentMessage, store: Store, settings: Settings) -> Status:
    request = Request(tenant=Request.remains_of(message.task_request).tenant)
    with suppress(InputError, ServiceError):  # A supervisor will refuse it, and say why.
        message = await Blobs(StoredChunks(store)).unwrap(message)
        request = Request.from_wire(message.task_request)
    text, labels = request.text, request.labels
    if (text or labels) and (request.parameters or request.plan):
        secrets = await _secrets_in(request, store, settings)
        text, labels = redact(text, secrets), redact(labels, secrets)
    return Status(
        id=message.task_id,
        state=TaskState.WAITING,
        reason="It is queued on the bus, and no supervisor has read it yet.",
        text=text,
        tenant=request.tenant,
        playbook=request.playbook,
        labels=labels,
        priority=clamp_priority(message.priority),
    )


async def _secrets_in(request: Request, store: Store, settings: Settings) -> frozenset[str]:
    manifests = await read_manifests(store)
    marks = SecretFinder(Catalogue(manifests.values()), settings.audit.secret_fields)
    unvouched = () if marks.knows(request) else texts_of(request.parameters)
    return frozenset([*marks.in_request(request), *unvouched])

"""Erasing a user or a tenant."""

from msgspec.structs import replace

from jitney.web.access import HttpError
from jitney.web.endpoints import Endpoints
from jitney.web.scope import RequestScope
from jitney_core.crew.erasures import Erasure, Subject, UnknownErasure

routes = Endpoints()


@routes.add("POST", "/erasures", "operate", status=202)
async def erase(scope: RequestScope, body: Subject) -> Erasure:
    """Order a user's data to be erased for good, or without `user`, a whole tenant's."""
    body.check()  # Even a bound token must name its tenant to erase all of it.
    return await scope.transport.erase(Subject(scope.tenant(body.tenant) or "", body.user), by=scope.actor())


@routes.add("GET", "/erasures/{erasure_id}", "operate")
async def erasure(scope: RequestScope, erasure_id: str) -> Erasure:
    """The receipt. It is complete once it has `finished_at`."""
    try:
        receipt = await scope.transport.erasure(erasure_id)
        if not scope.sees(receipt.tenant):
            raise UnknownErasure(erasure_id)
    except UnknownErasure as error:
        raise HttpError(404, "unknown_erasure", str(error)) from None
    return replace(receipt, unsettled=[scope.shown(id) for id in receipt.unsettled])

"""Files up and down. A token that is tied to a tenant reaches only that tenant's."""

import re
from typing import Any
from urllib.parse import quote

from fastapi import Response

from jitney.web.endpoints import Endpoints, Upload
from jitney.web.scope import RequestScope
from jitney_core.tasks.requests import check_name
from jitney_core.values.file_names import UNKNOWN_TYPE
from jitney_core.values.file_type import MARK, File, size_of

routes = Endpoints()

_NO_TYPE = (UNKNOWN_TYPE, "application/x-www-form-urlencoded")
"""What clients send when they have not been told the type."""


class Download(Response):
    """Never of the file's own type, so that no browser runs an uploaded page or drawing on the console's origin."""

    media_type = UNKNOWN_TYPE


@routes.add("POST", "/files", "submit", status=201)
async def upload_file(
    scope: RequestScope, body: Upload, name: str = "", tenant: str = "", user: str = ""
) -> dict[str, Any]:
    """Store the body as a file. Put the reply in the `files` or `parameters` of a task of the same tenant and user."""
    file = File(name, body.data, media_type="" if body.media_type in _NO_TYPE else body.media_type)
    await scope.transport.upload(file, *_owner(scope, tenant, user))
    return file.reference()


@routes.add("GET", "/files/{file_id}", "view")
async def download_file(
    scope: RequestScope, file_id: str, name: str = "", tenant: str = "", user: str = ""
) -> Download:
    """The bytes of a file, by the `jitney_file` of its reference. `name` is what a browser saves it as."""
    size_of(file_id)
    file = File.from_reference({MARK: file_id, "name": name, "media_type": UNKNOWN_TYPE})
    data = await scope.transport.download(file, *_owner(scope, tenant, user))
    in_ascii = re.sub(r"[^\w .()-]", "_", file.name, flags=re.ASCII)
    disposition = f"attachment; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(file.name, safe='')}"
    return Download(data, headers={"content-disposition": disposition})


def _owner(scope: RequestScope, tenant: str, user: str) -> tuple[str, str]:
    check_name("tenant", tenant)
    check_name("user", user)
    return scope.tenant(tenant) or "", user

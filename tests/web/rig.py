"""A web role on a free port, and ways to talk to it."""

from contextlib import asynccontextmanager

import httpx2

from jitney.web.server import serving
from jitney_core.process.background import Background
from jitney_core.settings import load_settings

ROLES = {"viewer": "view", "sender": "submit", "ana": "operate", "acme": "operate", "globex": "operate"}


def secret(name):
    return f"{name}-0123456789abcdef"


TOKENS = {
    name: {"secret": secret(name), "role": role, "tenant": name if name in ("acme", "globex") else None}
    for name, role in ROLES.items()
}


@asynccontextmanager
async def web_role(backend, **web):
    background = Background()
    try:
        async with serving(load_settings(**backend, web={"port": 0} | web), background) as url:
            yield url
        assert not background.crash.done(), background.crash.result()
    finally:
        await background.close()


def http(url, name=None):
    headers = {"authorization": f"Bearer {secret(name)}"} if name else {}
    return httpx2.AsyncClient(base_url=f"{url}/api/v1", headers=headers, timeout=30, trust_env=False)

"""Where the calls of a described service go, and the credentials that go with them."""

import httpx2

from jitney_core.errors import DefinitionError, shorten
from jitney_core.plans.parsing import located, show
from jitney_core.values import Json
from jitney_tools.sources.endpoints import as_mapping, as_text, expand_headers, with_query
from jitney_tools.sources.secrets import Secrets


class Target:
    def __init__(self, entry: dict[str, Json]) -> None:
        self.secrets = Secrets()
        self._has_credentials = any(entry.get(key) for key in ("headers", "query", "soap_headers", "wsse"))
        with located("url"):
            self.url = self.expand_text(entry["url"]) if "url" in entry else None
            if self.url is not None and not origin_of(self.url):
                raise DefinitionError("The url must start with http:// or https:// and a host.")
        with located("headers"):
            self.headers = expand_headers(entry.get("headers") or {}, self.secrets)
        with located("query"):
            query = as_mapping(entry.get("query") or {})
            self.query = {name: self.secrets.expand(as_text(value), name) for name, value in query.items()}

    def expand_text(self, text: Json) -> str:
        if not isinstance(text, str) or not text.strip():
            raise DefinitionError(f"Give text, not {show(text)}.")
        return self.secrets.expand(text.strip())

    def with_query(self, url: str) -> str:
        return with_query(url, list(self.query.items()))

    def address(self, described: str, source: str) -> str:
        """The entry's `url`, or else the address that the description at `source` gives, if that can be trusted."""
        if self.url:
            return self.url
        if not origin_of(described):
            raise DefinitionError("The description does not give the service's whole address. Give it as 'url'.")
        is_trusted = origin_of(described) == origin_of(source) if is_url(source) else not self._has_credentials
        if not is_trusted:
            raise DefinitionError(
                f"The description sends calls to {shorten(described, 200)}, a host that the entry does not name. "
                "Give the service's address as 'url'."
            )
        return described


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def origin_of(url: str) -> tuple[str, str, int | None] | None:
    """The scheme, host and port, as the client that connects will read them. None for what is not a web address."""
    try:
        parsed = httpx2.URL(url)
    except httpx2.InvalidURL:
        return None
    return (parsed.scheme, parsed.host, parsed.port) if is_url(url) and parsed.host else None

"""Reads a description and the documents that it imports, and nothing else that it may point to.

A description is written by somebody else. One from a URL may import from its own host, and one from a file may import
other descriptions in or below its own folder. Any other place must be listed in the entry's `imports`.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2

from jitney_core import limits
from jitney_core.errors import DefinitionError, shorten
from jitney_tools.sources.described.target import Target, is_url, origin_of

_SUFFIXES = (".json", ".yaml", ".yml", ".wsdl", ".xsd", ".xml")
_MOST_DOCUMENTS = 500
_MOST_REDIRECTS = 5
_FETCH_SECONDS = 10


class NotFetched(Exception):
    """The server that has a description gave no answer, and may give one later."""


class Documents:
    def __init__(self, location: str, imports: Sequence[str], folder: Path, target: Target, files: set[Path]) -> None:
        """Paths start from `folder`. Each local file is added to `files` before it is read, so that it is watched."""
        self.root = location if is_url(location) else _located(location, folder).as_uri()
        self._hosts = {origin_of(place) for place in (location, *imports) if is_url(place)}
        self._folders = [_located(place, folder) for place in imports if not is_url(place)]
        if not is_url(location):
            self._folders.append(_located(location, folder).parent)
        self._target = target
        self._files = files
        self._loaded: dict[str, bytes] = {}

    def load(self, url: str) -> bytes:
        if url not in self._loaded:
            if len(self._loaded) >= _MOST_DOCUMENTS:
                raise DefinitionError(f"It imports over {_MOST_DOCUMENTS} documents, the limit.")
            self._loaded[url] = self._fetch(url) if is_url(url) else self._read(url)
        return self._loaded[url]

    def _read(self, url: str) -> bytes:
        parts = urlsplit(url)
        path = Path(url2pathname(parts.path))
        if url != self.root and not (parts.scheme == "file" and not parts.netloc and self._may_import(path)):
            raise _not_named(url)
        self._files.add(path)
        try:
            return path.read_bytes()
        except OSError as error:
            raise DefinitionError(f"Cannot read {path}: {error.strerror}.") from None

    def _may_import(self, path: Path) -> bool:
        """A link counts as its target, so that none leads out of the folder."""
        real = path.resolve()
        is_description = real.suffix.lower() in _SUFFIXES and not real.name.startswith(".")
        return is_description and any(real.is_relative_to(folder.resolve()) for folder in self._folders)

    def _fetch(self, url: str) -> bytes:
        deadline = time.monotonic() + _FETCH_SECONDS
        for _ in range(_MOST_REDIRECTS):
            if origin_of(url) not in self._hosts:
                raise _not_named(url)
            # The credentials are those of the service, and the description may be kept elsewhere.
            is_service = origin_of(url) == origin_of(self._target.url or self.root)
            address, headers = (self._target.with_query(url), self._target.headers) if is_service else (url, {})
            try:
                with httpx2.stream("GET", address, headers=headers, timeout=_FETCH_SECONDS) as response:
                    if not response.has_redirect_location:
                        return _content(url, response, deadline)
                    url = str(httpx2.URL(url).join(response.headers["location"]))
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                raise NotFetched(f"{url} could not be fetched: {error!r}.") from None
        raise DefinitionError(f"{url} is redirected over {_MOST_REDIRECTS} times.")


def _content(url: str, response: httpx2.Response, deadline: float) -> bytes:
    if not response.is_success:
        may_pass = response.is_server_error or response.status_code in (408, 429)
        raise (NotFetched if may_pass else DefinitionError)(f"{url} answered {response.status_code}.")
    content = bytearray()
    for piece in response.iter_bytes():
        content += piece
        if len(content) > limits.VALUE_BYTES:
            raise DefinitionError(f"{url} is over {limits.VALUE_BYTES >> 20} MiB, the limit.")
        if time.monotonic() > deadline:
            raise NotFetched(f"{url} took over {_FETCH_SECONDS} s to arrive.")
    return bytes(content)


def _located(path: str, folder: Path) -> Path:
    """Beside the tools file, or else in the working folder, where the paths in settings start."""
    return folder / path if (folder / path).exists() or not Path(path).exists() else Path(path).absolute()


def _not_named(url: str) -> DefinitionError:
    return DefinitionError(
        f"It refers to {shorten(url, 200)}, which the entry does not name, so that was not read. "
        "If it is a part of the description, add its folder or its host's URL to 'imports'."
    )

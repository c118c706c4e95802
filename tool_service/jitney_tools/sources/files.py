"""Watches the YAML files that declare tools. A file that is broken keeps its last good version."""

import asyncio
import glob
from pathlib import Path

import structlog

from jitney_core.errors import DefinitionError, InputError
from jitney_core.settings.services import ToolSettings
from jitney_tools.registry.catalogue import Offer, ToolCatalogue
from jitney_tools.sources.databases import Databases
from jitney_tools.sources.file_format import ToolFileReader
from jitney_tools.sources.http import new_client

log = structlog.get_logger()

_SUFFIXES = (".yaml", ".yml", ".json")
_POLL_SECONDS = 0.5

_Stamp = tuple[int, int, int, int]


class ToolFiles:
    def __init__(self, settings: ToolSettings) -> None:
        self._patterns = settings.files
        self._folder = Path.cwd()
        self._reader = ToolFileReader(new_client(), Databases(settings.max_rows))
        self._stamps: dict[str, _Stamp] = {}
        self._unplaced: dict[str, Offer] = {}
        """Files that are sound alone but clash with another, and so are tried again after any change."""

    async def close(self) -> None:
        await self._reader.client.aclose()
        self._reader.databases.close()

    def read(self) -> dict[str, Offer]:
        """All that the files offer. Raises `DefinitionError`, naming each broken one."""
        for pattern in self._patterns:
            if not (self._matches(pattern) or (self._folder / pattern).is_dir()):
                raise DefinitionError(f"tools.files names {pattern!r}, and there is no such file in {self._folder}.")
        self._stamps = self._look()
        offers, faults = self._load(list(self._stamps))
        if faults:
            raise DefinitionError("\n".join(faults))
        return offers

    async def watch(self, catalogue: ToolCatalogue) -> None:
        last_look = self._stamps
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            look = await asyncio.to_thread(self._look)
            # An editor saves in several steps, so a change counts once it has stood for a whole interval.
            settled = [
                name
                for name in sorted(look.keys() | self._stamps.keys())
                if look.get(name) == last_look.get(name) != self._stamps.get(name)
            ]
            last_look = look
            if settled:
                self._reload(catalogue, {name: look.get(name) for name in settled})

    def _reload(self, catalogue: ToolCatalogue, changed: dict[str, _Stamp | None]) -> None:
        self._stamps = {name: stamp for name, stamp in (self._stamps | changed).items() if stamp}
        offers, faults = self._load([name for name, stamp in changed.items() if stamp])
        offers |= {name: [] for name, stamp in changed.items() if not stamp}
        offers |= {name: offer for name, offer in self._unplaced.items() if name not in changed}
        # Together first, since a tool may have moved from one file to another.
        if _objection(catalogue, offers):
            objections = {name: _objection(catalogue, {name: offer}) for name, offer in offers.items()}
            self._unplaced = {name: offers[name] for name, objection in objections.items() if objection}
            faults += filter(None, objections.values())
        else:
            self._unplaced = {}
        for fault in faults:
            log.error("A tool file is broken, so its last good version stays.", reason=fault)
        if loaded := sorted(offers.keys() - self._unplaced.keys()):
            log.info("Tool files were reloaded.", files=loaded)

    def _load(self, names: list[str]) -> tuple[dict[str, Offer], list[str]]:
        offers: dict[str, Offer] = {}
        faults = []
        for name in names:
            try:
                offers[name] = self._reader.read(self._folder / name, name)
            except (DefinitionError, InputError) as error:
                faults.append(str(error))
        return offers, faults

    def _look(self) -> dict[str, _Stamp]:
        stamps = {}
        for name in sorted({name for pattern in self._patterns for name in self._matches(pattern)}):
            try:
                stat = (self._folder / name).stat()
            except OSError:
                continue
            stamps[name] = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return stamps

    def _matches(self, pattern: str) -> list[str]:
        """Hidden files are passed over: editors leave them, and Kubernetes mounts each file again under `..data`."""
        path = self._folder / pattern
        if path.is_file():
            return [str(Path(pattern))]
        search = f"{glob.escape(pattern)}/**/*" if path.is_dir() else pattern
        found = map(Path, glob.glob(search, root_dir=self._folder, recursive=True))
        return [str(name) for name in found if name.suffix.lower() in _SUFFIXES and (self._folder / name).is_file()]


def _objection(catalogue: ToolCatalogue, offers: dict[str, Offer]) -> str:
    try:
        catalogue.offer(offers)
    except DefinitionError as error:
        return str(error)
    return ""

"""Watches the files that declare tools, and the descriptions that they name.

A file that is broken keeps its last good version.
"""

import asyncio
import glob
import time
from pathlib import Path

import structlog

from jitney_core.errors import DefinitionError, InputError
from jitney_core.settings.services import ToolSettings
from jitney_tools.contracts.tool import LeftOut
from jitney_tools.registry.catalogue import Offer, ToolCatalogue
from jitney_tools.sources.databases import Databases
from jitney_tools.sources.file_format import ToolFile, ToolFileReader
from jitney_tools.sources.http import new_client

log = structlog.get_logger()

_SUFFIXES = (".yaml", ".yml", ".json")
_POLL_SECONDS = 0.5
_REFETCH_SECONDS = 2.0

_Stamp = tuple[tuple[int, ...], ...]


class ToolFiles:
    def __init__(self, settings: ToolSettings) -> None:
        self._patterns = settings.files
        self._folder = Path.cwd()
        self._reader = ToolFileReader(new_client(), Databases(settings.max_rows))
        self._stamps: dict[str, _Stamp] = {}
        self._unplaced: dict[str, Offer] = {}
        """Files that are sound alone but clash with another, and so are tried again after any change."""
        self._latest: dict[str, ToolFile] = {}
        """The last reading of each file, even one that failed."""
        self.awaited: dict[str, str] = {}
        """The files with a description that has yet to be fetched, and why."""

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
        self.awaited = {name: " ".join(file.unfetched) for name, file in self._latest.items() if file.unfetched}
        for reason in self.awaited.values():
            log.warning("A description could not be fetched, so its tools wait.", reason=reason)
        return offers

    async def watch(self, catalogue: ToolCatalogue) -> None:
        last_look, last_load = self._stamps, time.monotonic()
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
            if time.monotonic() - last_load > _REFETCH_SECONDS:
                settled += [name for name, file in self._latest.items() if file.unfetched and name not in settled]
            if settled:
                await self._reload(catalogue, {name: look.get(name) for name in settled})
                last_load = time.monotonic()

    async def _reload(self, catalogue: ToolCatalogue, changed: dict[str, _Stamp | None]) -> None:
        edited = {name for name, stamp in changed.items() if stamp != self._stamps.get(name)}
        self._stamps = {name: stamp for name, stamp in (self._stamps | changed).items() if stamp}
        self._latest = {name: file for name, file in self._latest.items() if name in self._stamps}
        offers, faults = await asyncio.to_thread(self._load, [name for name, stamp in changed.items() if stamp])
        for name in [name for name in offers if self._latest[name].unfetched]:
            del offers[name]
            faults += self._latest[name].unfetched if name in edited else []
        offers |= {name: [] for name, stamp in changed.items() if not stamp}
        offers |= {name: offer for name, offer in self._unplaced.items() if name not in changed}
        # Before the offer, so that a misspelt addition is refused, as it would have been at the start.
        awaited = {name: catalogue.awaited.pop(name) for name in offers if name in catalogue.awaited}
        # Together first, since a tool may have moved from one file to another.
        if _objection(catalogue, offers):
            objections = {name: _objection(catalogue, {name: offer}) for name, offer in offers.items()}
            self._unplaced = {name: offers[name] for name, objection in objections.items() if objection}
            faults += filter(None, objections.values())
            catalogue.awaited |= {name: objections[name] for name in awaited if objections[name]}
        else:
            self._unplaced = {}
        for fault in faults:
            log.error("A tool file is broken, so its last good version stays.", reason=fault)
        if loaded := sorted(offers.keys() - self._unplaced.keys()):
            log.info("Tool files were reloaded.", files=loaded)

    def _load(self, names: list[str]) -> tuple[dict[str, Offer], list[str]]:
        offers: dict[str, Offer] = {}
        faults = {}
        for name in names:
            self._latest[name] = file = ToolFile()
            try:
                self._reader.read(self._folder / name, name, file)
                offers[name] = file.offer
            except (DefinitionError, InputError) as error:
                faults[name] = str(error)
            # The reading may have found other descriptions, which is no reason to read the file again.
            own, *described = self._stamps[name]
            if len(described) != len(file.descriptions):
                self._stamps[name] = (own, *self._stamps_of_descriptions(name))
        for entry in (entry for offer in offers.values() for entry in offer if isinstance(entry, LeftOut)):
            log.warning("An operation is left out.", tool=entry.tool, reason=entry.reason)
        # A description may be kept in a folder of tools files, and is not one.
        descriptions = {path.resolve() for file in self._latest.values() for path in file.descriptions}
        return offers, [fault for name, fault in faults.items() if (self._folder / name).resolve() not in descriptions]

    def _look(self) -> dict[str, _Stamp]:
        names = sorted({name for pattern in self._patterns for name in self._matches(pattern)})
        stamps = {name: _stamp(self._folder / name) for name in names}
        return {name: (stamp, *self._stamps_of_descriptions(name)) for name, stamp in stamps.items() if stamp}

    def _stamps_of_descriptions(self, name: str) -> _Stamp:
        return tuple(map(_stamp, sorted(self._latest[name].descriptions))) if name in self._latest else ()

    def _matches(self, pattern: str) -> list[str]:
        """Hidden files are passed over: editors leave them, and Kubernetes mounts each file again under `..data`."""
        path = self._folder / pattern
        if path.is_file():
            return [str(Path(pattern))]
        search = f"{glob.escape(pattern)}/**/*" if path.is_dir() else pattern
        found = map(Path, glob.glob(search, root_dir=self._folder, recursive=True))
        return [str(name) for name in found if name.suffix.lower() in _SUFFIXES and (self._folder / name).is_file()]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        stat = path.stat()
    except OSError:
        return ()
    return (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _objection(catalogue: ToolCatalogue, offers: dict[str, Offer]) -> str:
    try:
        catalogue.offer(offers)
    except DefinitionError as error:
        return str(error)
    return ""

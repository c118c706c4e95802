"""The bus as one SQLite file, which the processes of one host share."""

from jitney_core.bus.sqlite.bus import SqliteBus

__all__ = ["SqliteBus"]

"""Journals that outlive retention, and the proof that they are as they were written."""

from msgspec import Struct, field


class Violation(Struct):
    place: str
    """A task's id, or a file and line."""
    message: str


class Verification(Struct, kw_only=True):
    keyed: bool
    tasks: int = 0
    unfinished: int = 0
    erased: int = 0
    events: int = 0
    seal: str = ""
    """Of an export's last file."""
    faults: list[Violation] = field(default_factory=list)

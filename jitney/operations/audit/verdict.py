"""What `jitney audit verify` finds."""

from msgspec import Struct, field


class Fault(Struct):
    place: str
    """A task's id, or a file and line."""
    message: str


class Verdict(Struct, kw_only=True):
    keyed: bool
    tasks: int = 0
    unfinished: int = 0
    events: int = 0
    seal: str = ""
    """Of an export's last file."""
    faults: list[Fault] = field(default_factory=list)

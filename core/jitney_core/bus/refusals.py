"""Only a supervisor's commit makes a dead letter. Whatever finds a record bad before then says so in a header."""

from jitney_core.bus.contract import Record
from jitney_core.errors import shorten

_HEADER = "jitney.refusal"


def refusal_header(code: str, reason: str) -> tuple[str, bytes]:
    return _HEADER, f"{code} {shorten(reason)}".encode()


def refusal_of(record: Record) -> tuple[str, str] | None:
    """Its code and its reason."""
    for name, value in record.headers:
        if name == _HEADER:
            code, _, reason = value.decode(errors="replace").partition(" ")
            return code[:40], reason
    return None

"""A reply in words."""

from jitney.cli.display.outcomes import readable
from jitney.client import ChatReply
from jitney_core.values import Json
from jitney_core.values.file_type import File, with_files


def words_of(reply: ChatReply) -> str:
    """Files are left out, since they are listed where they were saved."""
    if reply.question:
        return f"{reply.question} [yes/no]" if reply.confirmation else reply.question
    value = _without_files(with_files(reply.value))
    if isinstance(value, dict) and len(value) == 1 and len(reply.value) > 1:
        [value] = value.values()  # One text that came with files needs no label.
    return "" if value is None else readable(value)


def _without_files(value: Json) -> Json:
    if isinstance(value, File):
        return None
    if isinstance(value, dict) and value:
        return {
            key: rest for key, it in value.items() if (rest := _without_files(it)) is not None or it is None
        } or None
    if isinstance(value, list) and value:
        return [rest for it in value if (rest := _without_files(it)) is not None or it is None] or None
    return value

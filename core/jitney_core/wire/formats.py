"""The forms in which upstream systems write a message: binary protobuf or proto3 JSON, bare or in Confluent's framing.

They cannot be mistaken for each other. No protobuf message starts with a zero byte, nor any of ours with a brace.
"""

import re
from codecs import BOM_UTF8
from contextlib import suppress

from google.protobuf.message import DecodeError

from jitney_core.errors import InputError, shorten
from jitney_core.wire import AgentMessage

_JSON = re.compile(rb"(?:%s)?[ \t\r\n]*\{" % BOM_UTF8)
_MAGIC = b"\0"
_FRAME_BYTES = 5
"""The magic byte, and the schema's id in the registry."""
_INDEX_COUNTS = range(0, 0x80, 2)
"""0 to 63, as zigzag varints."""
_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_TASK_ID_TAG = b"\n"


def decode_message(value: bytes) -> AgentMessage:
    if value.startswith(_MAGIC):
        value = value[_FRAME_BYTES:]
        if not value.startswith(b"{"):
            return _from_binary(_without_indexes(value))
    if not _JSON.match(value):
        return _from_binary(value)
    if value.startswith(_TASK_ID_TAG):  # A task id of 123 bytes is written as a newline and a brace.
        with suppress(InputError):
            if (message := _from_binary(value)).WhichOneof("content"):
                return message
    return _from_json(value)


def message_or_nothing(value: bytes | None) -> AgentMessage:
    """For those who only look at a record, and leave its refusal to a supervisor."""
    try:
        return decode_message(value or b"")
    except InputError:
        return AgentMessage()


def bare_json(value: bytes) -> bytes:
    """Without Confluent's framing, or a byte order mark."""
    return (value[_FRAME_BYTES:] if value.startswith(_MAGIC) else value).removeprefix(BOM_UTF8)


def _from_binary(value: bytes) -> AgentMessage:
    try:
        return AgentMessage.FromString(value)
    except DecodeError:
        raise InputError("The record's value is not a jitney.v1.AgentMessage.") from None


def _from_json(value: bytes) -> AgentMessage:
    from google.protobuf import json_format

    try:
        # An unknown field is an error. If it were dropped, a signal with a misspelt `type` would cancel its task.
        return json_format.Parse(value.decode("utf-8-sig"), AgentMessage())
    except (json_format.ParseError, UnicodeError) as error:
        reason = shorten(str(error).partition("\n")[0].rstrip("."), 500)
        raise InputError(f"The record's value is not a jitney.v1.AgentMessage in JSON. {reason}.") from None


def _without_indexes(value: bytes) -> bytes:
    """A counted list of zigzag varints says which message of the schema this is. Only one is ever sent."""
    if value and value[0] in _INDEX_COUNTS:
        indexes = re.match(rb"(?s).(?:%s){%d}" % (_VARINT, value[0] // 2), value)
        if indexes:
            return value[indexes.end() :]
    raise InputError("The record's value starts like Confluent's framing of protobuf, but has no message indexes.")

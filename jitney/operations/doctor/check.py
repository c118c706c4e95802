"""What the doctor says of one thing."""

from typing import Literal

from msgspec import Struct


class Check(Struct):
    subject: str
    status: Literal["ok", "warning", "fault"]
    finding: str
    remedy: str = ""

"""What a command's flags say about a file."""

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from jitney.cli.options import with_flags


@dataclass(frozen=True)
class Hints:
    encoding: Annotated[
        str | None, Option("--encoding", metavar="NAME", help="The file's, such as cp1252. Default: detected.")
    ] = None
    sheet: Annotated[str | None, Option("--sheet", metavar="NAME", help="Read this sheet of a workbook.")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Option("--decimal", help="The decimal mark. Default: each column's own.")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option("--date-order", help="Default: each column's own.")
    ] = None
    skip_bad: Annotated[bool, Option("--skip-bad", help="List the file's bad rows, and go on without them.")] = False


with_hints = with_flags("hints", Hints)

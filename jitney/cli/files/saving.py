"""Saving a file whose name somebody else chose."""

import itertools
import re
from pathlib import Path

from jitney_core.values.file_type import File
from jitney_core.values.files import writing_to

_UNSAFE = re.compile(r'[<>:"|?*]|^[.-]|\.$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE)
"""What Windows refuses, what would be read as an option, and the dot that makes a file some program's settings."""


def save(file: File, folder: Path) -> Path:
    """No file is overwritten, and none is hidden."""
    name = Path(_UNSAFE.sub("_", file.name))
    numbered = (f"{name.stem} ({number}){name.suffix}" for number in itertools.count(2))
    with writing_to(folder / name):
        folder.mkdir(parents=True, exist_ok=True)
        for path in (folder / it for it in itertools.chain([name.name], numbered)):
            try:
                with path.open("xb") as target:  # It also refuses to follow a link.
                    target.write(file.data)
            except FileExistsError:
                continue
            break
    return path

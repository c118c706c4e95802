"""What a family of processes has used."""

from collections import Counter
from contextlib import suppress

import psutil


def cpu_seconds(root: int | None = None) -> Counter[str]:
    """User and system time of a process and all under it, by name. A child that has ended counts with its parent."""
    top, spent = psutil.Process(root), Counter[str]()
    for process in (top, *top.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            spent[name_of(process)] += times.user + times.system + times.children_user + times.children_system
    return spent


def name_of(process: psutil.Process) -> str:
    if process == psutil.Process():
        return "client"
    words = process.cmdline()
    for before in ("serve", "-m"):
        if before in words[:-1]:
            return words[words.index(before) + 1].rpartition(".")[2]
    return str(process.name())

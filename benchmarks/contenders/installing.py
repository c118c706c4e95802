"""Peers and their servers, fetched once into the user's cache."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from tests.support.servers import Unavailable

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitney" / "peers"
_FOR_EVERY_PEER = ("psutil==7.2.2", "uvloop==0.24.0")


def python_with(requirements: Sequence[str]) -> str:
    """The interpreter of an environment that holds these packages, and not Jitney."""
    packages, uv = [*requirements, *_FOR_EVERY_PEER], str(Path(sys.executable).with_name("uv"))
    folder = _CACHE / f"python-{hashlib.sha256(repr([sys.version, packages]).encode()).hexdigest()[:12]}"
    install = [uv, "pip", "install", "--quiet", "--system-certs", "--compile-bytecode", "--python", str(folder)]
    _make_once(folder, [uv, "venv", "--quiet", "--python", sys.executable, str(folder)], [*install, *packages])
    return str(folder / "bin" / "python")


def from_conda_forge(package: str) -> Path:
    """The folder of the package's programs."""
    folder = _CACHE / package
    create = ["create", "--yes", "--quiet", "--prefix", str(folder), "--override-channels", "-c", "conda-forge"]
    _make_once(folder, ["micromamba", *create, package])
    return folder / "bin"


def from_npm(package: str, version: str) -> Path:
    """The folder that holds the package and those that it needs. None of their install scripts is run."""
    folder = _CACHE / f"{package.rpartition('/')[2]}-{version}"
    _make_once(folder, ["npm", "install", "--ignore-scripts", "--prefix", str(folder), f"{package}@{version}"])
    return folder / "node_modules"


def _make_once(folder: Path, *commands: list[str]) -> None:
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if (folder / ".complete").exists():
            return
        shutil.rmtree(folder, ignore_errors=True)
        for command in commands:
            if not shutil.which(command[0]):
                raise Unavailable(f"Installing {folder.name} needs {command[0]}.")
            if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
                raise Unavailable(f"{Path(command[0]).name} could not install it: {run.stderr.strip()[-500:]}")
        (folder / ".complete").touch()

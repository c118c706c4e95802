"""npm packages for the tests, installed once into the user's cache."""

import hashlib
import json
import re
import shutil
from pathlib import Path

from tests.support.servers.programs import cached, find_program, run_fetcher

_ADVICE = "Install Node.js 20+ and npm (Debian: apt install npm; macOS: brew install node)"
_EXACT = re.compile(r"\d+\.\d+\.\d+(-[\w.]+)?")


def node_program() -> str:
    """Like everything here, it raises `Unavailable`, which skips a test unless `CI=true`."""
    return find_program("node", _ADVICE)


def node_modules(package_json: Path) -> Path:
    """The `node_modules` folder that holds what a package.json asks for."""
    manifest = json.loads(package_json.read_bytes())
    wanted = manifest.get("dependencies", {}) | manifest.get("devDependencies", {})
    if ranges := sorted(name for name, version in wanted.items() if not _EXACT.fullmatch(version)):
        raise ValueError(f"{package_json} must give an exact version for {', '.join(ranges)}: there is no lock file.")

    def fetch(folder: Path) -> None:
        folder.mkdir()
        (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": wanted}))
        options = ["--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
        run_fetcher([find_program("npm", _ADVICE), "install", *options], _ADVICE)

    node_program()
    digest = hashlib.sha256(json.dumps(wanted, sort_keys=True).encode()).hexdigest()
    return cached(f"node-{digest[:12]}", fetch) / "node_modules"


def node_project(source: Path, destination: Path) -> Path:
    """Copy a folder that has a package.json, and link its packages beside it, since `import` ignores NODE_PATH."""
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("node_modules"), dirs_exist_ok=True)
    (destination / "node_modules").symlink_to(node_modules(source / "package.json"))
    return destination

"""Public data sets, kept beside the repository and not in it."""

import gzip
import json
import os
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"


def shared_data(relative: str) -> Path:
    """A file or folder of the data. Where it is absent, a test is skipped and a benchmark exits."""
    path = DATA / relative
    if path.exists():
        return path
    reason = f"This needs the data at {path}, which is absent."
    if "PYTEST_VERSION" in os.environ:
        import pytest

        pytest.skip(reason, allow_module_level=True)
    raise SystemExit(reason)


def read_jsonl(path: Path) -> list[Any]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]

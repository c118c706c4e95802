"""At a release, store the names that its manual shows, and a state if its format is new: make state."""

import runpy
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from jitney.testing import Crew
from jitney_core.store.contract import FORMAT_VERSION
from tests.compatibility.surface import RELEASED, shown, surface
from tests.docs.pages import PAGES

CENTURY = 100 * 365 * 86_400
NOTHING_EXPIRES = {f"{name}_seconds": CENTURY for name in ("deadline", "review", "pause", "retention", "grace")}
FOLDER = Path("tests/compatibility")  # Relative, since a failure's traceback is stored with its paths.
ARCHIVE = FOLDER / "states" / f"format-{FORMAT_VERSION}.tar.xz"
NOT_FOR_USERS = ("architecture.md", "contributing.md")


def fill(crew: Crew) -> None:
    client = crew.client
    crew.run(task_id="succeeded", playbook="pay_back", parameters={"order_id": "A-1", "amount": 20})
    list(client.submit(task_id="failed", skills="clerk", parameters={"order_id": ""}).events())
    crew.review(client.submit(task_id="approval", playbook="pay_back", parameters={"order_id": "A-2", "amount": 500}))
    crew.review(client.submit(task_id="question", skills="clerk", parameters={"order_id": "A-3"}))
    paused = client.submit(task_id="paused", skills="packing")
    assert paused.pause() in ("applied", "unknown_so_far")
    next(event for event in paused.events() if event.kind == "paused")
    client.memory.remember("Ana likes tea.", tenant="acme", key="drink")
    client.memory.remember("Ana now prefers coffee.", tenant="acme", key="drink", metadata={"order": "00123"})
    client.memory.remember("Ben likes coffee.", tenant="other")


def store_state() -> None:
    app = runpy.run_path(str(FOLDER / "shop.py"))["app"]
    with tempfile.TemporaryDirectory() as folder:
        with Crew(app, folder, **NOTHING_EXPIRES) as crew:
            fill(crew)
        ARCHIVE.parent.mkdir(exist_ok=True)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(Path(folder).rglob("*.db")):
                with closing(sqlite3.connect(path)) as database:
                    if path.name.endswith(".store.db"):  # Or the tests would find a restored backup, not an upgrade.
                        database.execute("DELETE FROM entries WHERE name = ?", [b"{crew}witness"])
                        database.commit()
                    database.execute("VACUUM")
                archive.add(
                    path, path.relative_to(folder), filter=lambda it: it.replace(uname="", gname="", deep=False)
                )


def main() -> None:
    manual = [page.read_text() for page in PAGES if page.name not in NOT_FOR_USERS]
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(shown(surface(), manual))))
    if not ARCHIVE.exists():  # A released state is never made again.
        store_state()


if __name__ == "__main__":
    main()

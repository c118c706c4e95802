"""A SQLite folder that goes back to a backup, bus and store together."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from jitney import App, Context, Fail, TaskFailed
from jitney.testing import Crew
from jitney_core.store.restore_detection import born_at_ns


class Shop:
    def __init__(self):
        self.paid, self.closed = [], False
        self.app = app = App("shop")

        @app.tool(needs_approval="amount > 100", once="order")
        def refund(order: int, amount: int) -> str:
            self.paid.append(order)
            return "paid"

        @app.agent
        async def clerk(ctx: Context, order: int, amount: int = 5) -> str:
            if self.closed:
                raise Fail("The shop is closed.")
            return await ctx.call(refund, order=order, amount=amount)


def replace_the_folder(backup, state):
    shutil.rmtree(state)
    shutil.copytree(backup, state)


def overwrite_the_databases(backup, state):
    for file in backup.glob("*.db"):
        shutil.copyfile(file, state / file.name)


@pytest.mark.parametrize("restore", [replace_the_folder, overwrite_the_databases])
def test_each_restore_puts_the_writes_of_the_tasks_in_it_to_a_person(tmp_path, restore):
    shop, state, backup = Shop(), tmp_path / "state", tmp_path / "backup"
    with Crew(shop.app, state) as crew:
        crew.review(crew.client.submit(skills="clerk", parameters={"order": 1, "amount": 500}, task_id="open"))
        shop.closed = True
        with pytest.raises(TaskFailed):
            crew.run(skills="clerk", parameters={"order": 2}, task_id="failed")
        shop.closed = False
    shutil.copytree(state, backup)
    state = state.rename(tmp_path / "moved")  # This is no copy.

    with Crew(shop.app, state) as crew:
        crew.review(crew.client.task("open")).approve()
        assert [crew.client.task("open").result(60), crew.client.task("failed").retry().result(60)] == ["paid"] * 2

    for _ in range(2):
        restore(backup, state)
        with Crew(shop.app, state) as crew:
            crew.review(crew.client.task("open")).approve()
            for task in (crew.client.task("open"), crew.client.task("failed").retry()):
                review = crew.review(task)
                assert (review.kind, "lost data" in review.text) == ("in_doubt", True)
                task.cancel()
                review.answer("by hand")
            assert crew.run(skills="clerk", parameters={"order": 2}) == "by hand"
    assert sorted(shop.paid) == [1, 2]

    with Crew(shop.app, state) as crew:
        assert crew.run(skills="clerk", parameters={"order": 3}) == "paid"


def test_a_new_mode_for_the_files_is_no_restore(tmp_path):
    shop, state = Shop(), tmp_path / "state"
    with Crew(shop.app, state) as crew:
        crew.review(crew.client.submit(skills="clerk", parameters={"order": 1, "amount": 500}, task_id="open"))
    for file in state.iterdir():
        file.chmod(file.stat().st_mode | 0o060)
    if all(born_at_ns(file) == file.stat().st_ctime_ns for file in state.iterdir()):
        pytest.skip("This file system keeps no creation times.")

    with Crew(shop.app, state) as crew:
        crew.review(task := crew.client.task("open")).approve()
        assert (task.result(60), shop.paid) == ("paid", [1])


def test_a_backup_of_a_running_crew_shows_as_a_copy_when_it_is_written_over_the_files(tmp_path):
    shop, state, backup = Shop(), tmp_path / "state", tmp_path / "backup"
    backup.mkdir()
    with Crew(shop.app, state) as crew:
        task = crew.client.submit(skills="clerk", parameters={"order": 1, "amount": 500}, task_id="open")
        review = crew.review(task)
        with closing(sqlite3.connect(*state.glob("*.store.db"))) as store:
            store.execute("BEGIN IMMEDIATE")  # A commit between the two backups would leave the store behind the bus.
            for file in state.glob("*.db"):
                with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(backup / file.name)) as copy:
                    live.backup(copy)
        review.approve()
        task.result(60)
    overwrite_the_databases(backup, state)

    with Crew(shop.app, state) as crew:
        crew.review(task := crew.client.task("open")).approve()
        assert (crew.review(task).kind, shop.paid) == ("in_doubt", [1])

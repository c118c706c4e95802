import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from jitney import App, Client, Context, JitneyError, Review, SettingsError, SyncClient, Task, TaskCancelled
from jitney.client import sync
from jitney.client.dead_letters import DeadLetters
from jitney.client.reviews import Reviews
from jitney.client.schedules import Schedules
from jitney.client.tools import Tools
from jitney_core.services.memory_facade import Memory

app = App("sums")


@app.agent
def double(number: int) -> int:
    return 2 * number


@app.agent
async def asker(ctx: Context) -> int:
    return await ctx.ask("How many?", returns=int)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("state")


@pytest.fixture(scope="module")
def client(folder):
    with SyncClient.embedded(app, folder) as client:
        yield client


@pytest.mark.parametrize("kind", [Client, Task, Review, Reviews, Tools, Memory, DeadLetters, Schedules])
def test_every_method_has_a_blocking_twin_with_the_same_arguments(kind):
    twin = getattr(sync, f"Sync{kind.__name__}")
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.signature(getattr(twin, name)).parameters == inspect.signature(method).parameters


def test_threads_share_one_client(client):
    def doubled(number):
        return client.submit(skills="double", parameters={"number": number}).result(timeout=60)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(doubled, range(16))) == list(range(0, 32, 2))


def test_events_arrive_live_and_errors_are_those_of_the_async_client(client):
    task = client.submit(skills="asker")
    for event in task.events():
        if event.kind == "step_assigned":
            with pytest.raises(TimeoutError):
                task.result(timeout=0.01)
            task.cancel()
    assert event.kind == "ended"
    with pytest.raises(TaskCancelled):
        client.task(task.id).result()


def test_closing_wakes_a_thread_that_waits(client, folder):
    other = SyncClient(bus=f"sqlite:///{folder}", store=f"sqlite:///{folder}")
    task = other.submit(skills="asker")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(task.result)
        next(task.events())
        other.close()
        assert isinstance(waiting.exception(timeout=60), JitneyError)
    with pytest.raises(JitneyError, match="closed"):
        other.tasks()


def test_a_failure_to_connect_does_not_last(client, folder, monkeypatch):
    other = SyncClient(bus=f"sqlite:///{folder}", store=f"sqlite:///{folder}")
    monkeypatch.setenv("JITNEY_RETRIES", "many")
    with pytest.raises(SettingsError):
        other.workers()
    monkeypatch.delenv("JITNEY_RETRIES")
    with other:
        assert other.workers()


FORKING = """
import os, sys, jitney
client = jitney.SyncClient(bus=sys.argv[1], store=sys.argv[1])
if pid := os.fork():
    os.waitpid(pid, 0)
print(client.submit(skills="double", parameters={"number": 2}).result(timeout=60))
"""


def test_a_client_made_before_a_fork_serves_both_processes_and_need_not_be_closed(client, folder):
    assert subprocess.check_output([sys.executable, "-c", FORKING, f"sqlite:///{folder}"], text=True) == "4\n4\n"


def test_an_error_can_be_sent_to_another_process():
    error = pickle.loads(pickle.dumps(TaskCancelled("Not needed.", code="cancelled", step="pay")))
    assert (type(error), str(error), error.code, error.step) == (TaskCancelled, "Not needed.", "cancelled", "pay")

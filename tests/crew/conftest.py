import os
import uuid
from contextlib import ExitStack

import pytest

from tests.crew.rig import DEPOT, scene_of
from tests.support.crew import ROLES, Crew
from tests.support.servers.namespaces import delete_namespace

BACK_ENDS = ["sqlite", "kafka", *(["postgres"] if os.environ.get("JITNEY_TEST_FULL_SIZE") else [])]


@pytest.fixture(scope="module", params=BACK_ENDS)
def standing_crew(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("crew")
    settings = {"namespace": f"test-{uuid.uuid4().hex[:12]}", "partitions": 4, "backoff_seconds": 0.2}
    with ExitStack() as stack:
        if request.param == "kafka":
            bus, store = request.getfixturevalue("kafka_url"), request.getfixturevalue("redis_url")
            stack.callback(delete_namespace, settings["namespace"], bus, store)
        else:
            bus = store = f"sqlite:///{folder / 'state'}"
        if request.param == "postgres":
            store = request.getfixturevalue("postgres_url")
        yield stack.enter_context(Crew(folder, {"bus": bus, "store": store, **settings}, app=DEPOT))


@pytest.fixture
async def depot(standing_crew):
    """A crew that a module's tests share: on SQLite one process, and on Kafka one for each role."""
    crew = standing_crew
    if not crew.processes:
        await (crew.serve_each(*ROLES) if crew.settings["bus"].startswith("kafka") else crew.serve(*ROLES))
    async with scene_of(crew) as scene:
        yield scene
    print(crew.logs())  # Shown if the test failed.
    assert all(process.alive for process in crew.processes)


@pytest.fixture
async def empty_depot(backend, tmp_path):
    """A namespace where the test starts the processes, and may harm them."""
    with Crew(tmp_path, backend | {"lease_seconds": 2}, app=DEPOT) as crew:
        async with scene_of(crew) as scene:
            yield scene
        print(crew.logs())

import compileall
import gc
import os
import re
import uuid
from contextlib import ExitStack, suppress

import pytest

from tests.support.servers import Unavailable
from tests.support.servers.namespaces import delete_namespace
from tests.support.servers.sources import KAFKA, POSTGRES, REDIS

_SOURCE = ("jitney", "core", "supervisor", "workers", "tool_service", "memory_service")


def pytest_configure(config):
    # A shell that points at a real crew must not send the tests there.
    for name in list(os.environ):
        if name.startswith("JITNEY_") and not name.startswith("JITNEY_TEST_"):
            del os.environ[name]

    # The idle threads of numerical libraries spin, on cores that other tests need.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    # Tests start hundreds of processes, and under PYTHONDONTWRITEBYTECODE each would compile the source afresh.
    if not hasattr(config, "workerinput"):
        for folder in _SOURCE:
            compileall.compile_dir(config.rootpath / folder, rx=re.compile(r"jitney.template."), quiet=2)

    # Under xdist, one pair of servers starts here, and the workers inherit their URLs.
    if config.getoption("numprocesses", None) and not hasattr(config, "workerinput"):
        servers = ExitStack()
        config.add_cleanup(servers.close)
        for source in (KAFKA, REDIS):
            with suppress(Unavailable):  # Each test that needs the server reports it.
                os.environ[source.variable] = servers.enter_context(source.url())


def pytest_collection_finish():
    # Collecting imports every library. Python's cycle collector would go through all their objects again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping_what_is_unavailable())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping_what_is_unavailable())


def _skipping_what_is_unavailable():
    try:
        return (yield)
    except Unavailable as error:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def kafka_url():
    with KAFKA.url() as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with REDIS.url() as url:
        yield url


@pytest.fixture(scope="session")
def postgres_url():
    with POSTGRES.url() as url:
        yield url


@pytest.fixture
def sqlite_backend(tmp_path):
    url = f"sqlite:///{tmp_path / 'state'}"
    return _settings(bus=url, store=url)


@pytest.fixture
def kafka_backend(kafka_url, redis_url):
    settings = _settings(bus=kafka_url, store=redis_url)
    namespace = settings["namespace"]
    yield settings
    delete_namespace(namespace, kafka_url, redis_url)


@pytest.fixture(params=["sqlite", "kafka"])
def backend(request):
    """Settings for a fresh namespace, once on SQLite and once on Kafka and Redis."""
    return request.getfixturevalue(f"{request.param}_backend")


def _settings(*, bus, store):
    return {"bus": bus, "store": store, "namespace": f"test-{uuid.uuid4().hex[:12]}", "partitions": 4}

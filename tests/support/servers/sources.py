"""Where the suite's servers come from: the environment, else containers, else local processes."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from tests.support.servers.containers import docker_runs, kafka_container, postgres_container, redis_container
from tests.support.servers.kafka import KafkaCluster
from tests.support.servers.postgres import PostgresServer
from tests.support.servers.redis import RedisServer


class Source(NamedTuple):
    variable: str
    container: Callable[[], AbstractContextManager[str]]
    local: Callable[[], KafkaCluster | PostgresServer | RedisServer]

    @contextmanager
    def url(self) -> Iterator[str]:
        """Raises `Unavailable` if there is no way to get this server."""
        if url := os.environ.get(self.variable):
            yield url
        elif docker_runs():
            with self.container() as url:
                yield url
        else:
            with self.local() as server:
                yield server.url


KAFKA = Source("JITNEY_TEST_KAFKA", kafka_container, KafkaCluster)
REDIS = Source("JITNEY_TEST_REDIS", redis_container, RedisServer)
POSTGRES = Source("JITNEY_TEST_POSTGRES", postgres_container, PostgresServer)

"""The servers in containers. Docker's packages are slow to import, so each function imports its own."""

import functools
from collections.abc import Iterator
from contextlib import closing, contextmanager

from tests.support.servers.kafka import QUICK_BROKER
from tests.support.servers.process import HOST, START_SECONDS, free_port
from tests.support.servers.redis import DURABLE

KAFKA_IMAGE = "apache/kafka:4.3.2"
REDIS_IMAGE = "redis:8"
POSTGRES_IMAGE = "postgres:17"


@functools.cache
def docker_runs() -> bool:
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return bool(client.ping())
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def kafka_container() -> Iterator[str]:
    port = free_port()  # Chosen first, because the broker must advertise it.
    config = {
        "node.id": 0,
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": "0@localhost:9093",
        "listeners": "PLAINTEXT://:9092,CONTROLLER://localhost:9093",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port}",
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        **QUICK_BROKER,
    }
    environment = {"KAFKA_" + key.upper().replace(".", "_"): str(value) for key, value in config.items()}
    with _container(KAFKA_IMAGE, 9092, port, ready="Kafka Server started").with_envs(**environment):
        yield f"kafka://{HOST}:{port}"


@contextmanager
def redis_container() -> Iterator[str]:
    port = free_port()
    command = "redis-server " + " ".join(f"--{key} {value}" for key, value in DURABLE.items())
    with _container(REDIS_IMAGE, 6379, port, ready="Ready to accept connections").with_command(command):
        yield f"redis://{HOST}:{port}"


@contextmanager
def postgres_container() -> Iterator[str]:
    port = free_port()
    # The image first starts a server that has no TCP port, and that one says "ready" too.
    ready = r"(?s)init process complete.*ready to accept connections"
    with _container(POSTGRES_IMAGE, 5432, port, ready=ready).with_envs(POSTGRES_HOST_AUTH_METHOD="trust"):
        yield f"postgresql://postgres@{HOST}:{port}/postgres"


def _container(image: str, inner_port: int, port: int, *, ready: str):
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    started = LogMessageWaitStrategy(ready).with_startup_timeout(START_SECONDS)
    return DockerContainer(image).with_bind_ports(inner_port, (HOST, port)).waiting_for(started)

"""Fault tests prove nothing unless the faults are real, so the servers' own controls are tested."""

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.servers import RedisServer, Unavailable
from tests.support.servers.programs import kafka_command, redis_program


@pytest.fixture
def server():
    with RedisServer({"databases": 2}) as server:
        yield server


def connect(server, timeout=30):
    return redis.Redis.from_url(server.url, socket_timeout=timeout, retry=Retry(NoBackoff(), 0))


def test_a_killed_server_comes_back_on_its_port_with_its_data(server):
    with connect(server) as client:
        client.set("order", "A-1042")
        server.kill()
        with pytest.raises(redis.ConnectionError):
            client.ping()
        server.restart()
        assert client.get("order") == b"A-1042"


def test_a_frozen_server_answers_nothing_until_it_is_thawed(server):
    server.freeze()
    with pytest.raises(redis.TimeoutError), connect(server, timeout=0.2) as client:
        client.ping()
    server.thaw()
    with connect(server) as client:
        assert client.ping()


def test_extra_configuration_leaves_redis_durable(server):
    with connect(server) as client:
        config = client.config_get("databases", "appendfsync", "maxmemory-policy")
    assert config == {"databases": "2", "appendfsync": "always", "maxmemory-policy": "noeviction"}


def test_another_server_on_the_port_is_not_taken_for_ours(server):
    with pytest.raises(RuntimeError, match=f"Port {server.port} is in use"), RedisServer(port=server.port):
        pass


@pytest.mark.parametrize(("find", "package"), [(kafka_command, "maven"), (redis_program, "redis-server")])
def test_a_missing_program_says_what_to_install(find, package, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(Unavailable, match=f"apt install .*{package}"):
        find()

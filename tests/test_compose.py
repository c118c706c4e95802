"""compose.yaml, checked without a Docker engine: Compose reads it, and its roles run as local processes."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.data import ROOT
from tests.support.servers.programs import compose_command
from tests.support.waiting import until

ROLES = ["supervisor", "worker", "tools", "memory"]


@pytest.fixture(scope="module")
def services():
    command = [*compose_command(), "--file", ROOT / "compose.yaml", "config", "--format", "json"]
    config = subprocess.run(command, capture_output=True, text=True)
    assert (config.returncode, config.stderr) == (0, "")
    return json.loads(config.stdout)["services"]


class Container:
    """Stands in for a service's container: a folder of its own holds what the image and the volumes would."""

    def __init__(self, service, folder, settings):
        self._service = service
        self._folder = folder
        self._writable = ["/tmp", *(volume["target"] for volume in service.get("volumes", []))]
        for path in ["/app", *self._writable]:
            (folder / path.lstrip("/")).mkdir(parents=True)
        self._environment = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **{name: self.local(value) for name, value in service["environment"].items()},
            **{f"JITNEY_{name.upper()}": str(value) for name, value in settings.items()},
        }
        self._log = folder / "output.log"

    def local(self, text):
        """The text, with the container's paths moved into the folder."""
        paths = "|".join(map(re.escape, self._writable))
        return re.sub(rf"(?<!\S)(?:{paths})/", lambda path: f"{self._folder}{path[0]}", text)

    def run(self, *command):
        app = self._folder / "app"
        return subprocess.run(command, cwd=app, env=self._environment, capture_output=True, text=True, timeout=60)

    def is_healthy(self):
        form, check = self._service["healthcheck"]["test"]
        assert form == "CMD-SHELL"
        return self.run("sh", "-c", self.local(check)).returncode == 0

    def has_started(self):
        assert self._process.poll() is None, "The role has exited."
        return self.is_healthy()

    def __enter__(self):
        desk, app = "examples/support_desk", self._folder / "app"
        shutil.copytree(ROOT / desk, app / desk, ignore=shutil.ignore_patterns(".jitney", "shop.db*"))
        command = [self.local(word) for word in self._service["command"]]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(command, cwd=app, env=self._environment, stdout=log, stderr=log)
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        print(f"--- {self._folder.name}\n{self._log.read_text()}")  # pytest shows it if the test fails.


def test_ports_are_open_to_this_machine_only(services):
    assert {port.get("host_ip") for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_nothing_stops_workers_from_being_scaled(services):
    assert not services["worker"].keys() & {"container_name", "hostname", "ports", "volumes"}


def test_redis_keeps_what_it_acknowledges(services):
    _, *words = services["redis"]["command"]
    options = dict(zip(words[::2], words[1::2], strict=True))
    assert options.items() >= {"--appendonly": "yes", "--appendfsync": "always"}.items()
    assert options["--maxmemory-policy"] == "noeviction"
    assert [volume["target"] for volume in services["redis"]["volumes"]] == ["/data"]


@pytest.mark.parametrize("role", ROLES)
def test_a_role_waits_for_the_servers_and_is_given_their_addresses(services, role):
    waits = {name: need["condition"] for name, need in services[role]["depends_on"].items()}
    assert waits == {"kafka": "service_healthy", "redis": "service_healthy"}
    assert all(services[name]["healthcheck"]["test"] for name in waits)

    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    environment = services[role]["environment"]
    assert environment["JITNEY_BUS"].replace("kafka://", "CONTAINERS://") in listeners
    assert environment["JITNEY_STORE"] == "redis://redis:6379"


@pytest.mark.parametrize("role", ROLES)
def test_a_role_is_healthy_only_while_its_health_file_is_fresh(services, role, tmp_path):
    container = Container(services[role], tmp_path, {})
    command = services[role]["command"]
    health_file = Path(container.local(command[command.index("--health-file") + 1]))
    assert not container.is_healthy()

    health_file.touch()
    assert container.is_healthy()

    a_minute_ago = time.time() - 60
    os.utime(health_file, (a_minute_ago, a_minute_ago))
    assert not container.is_healthy()


async def test_the_roles_answer_a_ticket_together_with_two_workers(services, kafka_backend, tmp_path):
    with ExitStack() as running:
        containers = [
            running.enter_context(Container(services[role], tmp_path / f"{role}-{number}", kafka_backend))
            for number, role in enumerate([*ROLES, "worker"])
        ]
        await until(lambda: all(container.has_started() for container in containers), timeout=120)

        supervisor = containers[ROLES.index("supervisor")]
        ticket = ["jitney", "submit", "Where is order A-1042?", "--wait", "--json"]
        answer = await asyncio.to_thread(supervisor.run, *ticket)

    assert answer.returncode == 0, answer.stdout + answer.stderr
    assert "A-1042" in answer.stdout

"""Finds Kafka, Redis and Compose on this machine, or fetches them into the user's cache."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

POM = Path(__file__).with_name("pom.xml")


class Unavailable(Exception):
    """A program cannot be had here. The message says what to install."""


def kafka_command() -> list[str]:
    """The start of a command that runs one of Kafka's classes."""
    advice = (
        "Kafka needs Java 17+ and Maven (Debian: apt install default-jre-headless maven; macOS: brew install maven)"
    )

    def fetch(folder: Path) -> None:
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}", "-DincludeScope=runtime"]
        run_fetcher([find_program("mvn", advice), "--batch-mode", "--quiet", "--file", str(POM), *goal], advice)

    java = find_program("java", advice)
    jars = cached(f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}", fetch)
    return [java, "-cp", str(jars / "*")]


def redis_program() -> str:
    advice = "Redis needs redis-server or micromamba (Debian: apt install redis-server; macOS: brew install redis)"
    return shutil.which("redis-server") or from_conda_forge("redis-server", advice)


def buf_program() -> str:
    return shutil.which("buf") or from_conda_forge("buf", "Install buf or micromamba")


def compose_command() -> list[str]:
    """Docker Compose 2 or later. Reading a file with it needs no Docker engine."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
            if version.returncode == 0 and not version.stdout.startswith("1."):
                return command
    return [from_conda_forge("docker-compose", "Install Docker Compose 2+ or micromamba")]


def from_conda_forge(program: str, advice: str) -> str:
    def fetch(folder: Path) -> None:
        create = ["create", "--yes", "--quiet", "--prefix", str(folder), "--override-channels", "-c", "conda-forge"]
        run_fetcher([find_program("micromamba", advice), *create, program], advice)

    return str(cached(program, fetch) / "bin" / program)


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitney" / "servers"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / name
    complete = folder / ".complete"
    with FileLock(cache / f"{name}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)  # An interrupted fetch leaves half of it.
            fetch(folder)
            complete.touch()
    return folder


def find_program(program: str, advice: str) -> str:
    if path := shutil.which(program):
        return path
    raise Unavailable(f"There is no {program} on PATH. {advice}.")


def run_fetcher(command: list[str], advice: str) -> None:
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode:
        raise Unavailable(
            f"{Path(command[0]).name} could not fetch what the tests need. {advice}.\n{run.stdout[-2000:]}"
        )

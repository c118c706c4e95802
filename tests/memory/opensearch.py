"""A real OpenSearch on loopback, from conda-forge."""

import os
import shutil
import subprocess

import httpx2

from tests.support.servers.process import HOST, ServerProcess, free_port
from tests.support.servers.programs import from_conda_forge

_JVM = "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"


class OpenSearchServer(ServerProcess):
    def __init__(self) -> None:
        program = from_conda_forge("opensearch", "OpenSearch needs micromamba, or a URL in JITNEY_TEST_OPENSEARCH")
        super().__init__(None)
        self.url = f"http://{HOST}:{self.port}"
        # OpenSearch will not run as root, and no other user can read root's cache. So it runs from a linked copy.
        self._user = "nobody" if os.geteuid() == 0 else None
        prefix = self.folder / "prefix"
        shutil.copytree(os.path.dirname(os.path.dirname(program)), prefix, symlinks=True, copy_function=_link)
        self._java, self._home = prefix / "lib" / "jvm", prefix / "libexec" / "opensearch"
        for module in (self._home / "modules").iterdir():
            if module.name != "transport-netty4":  # Nothing here needs the others, which are slow to load.
                shutil.rmtree(module)
        (self._home / "plugins").mkdir(exist_ok=True)
        (self._home / "config" / "jvm.options").unlink()
        (self._home / "config" / "jvm.options").write_text(
            "\n".join([*_JVM.split(), "-javaagent:agent/opensearch-agent.jar"])
        )
        if self._user:
            for folder in (self.folder, self._home, self._home / "config", self._home / "logs"):
                shutil.chown(folder, self._user)

    def launch(self) -> None:
        environment = {"PATH": os.environ["PATH"], "OPENSEARCH_JAVA_HOME": self._java, "OPENSEARCH_TMPDIR": self.folder}
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command(), cwd=self.folder, env=environment, user=self._user,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def _command(self) -> list[str]:
        settings = {
            "discovery.type": "single-node",
            "network.host": HOST,
            "http.port": self.port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        return [str(self._home / "bin" / "opensearch"), *(f"-E{name}={value}" for name, value in settings.items())]

    def _is_ready(self) -> bool:
        try:
            return httpx2.get(f"{self.url}/_cluster/health?wait_for_status=yellow&timeout=1s").is_success
        except httpx2.HTTPError:
            return False


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Another file system.
        shutil.copy2(source, target)

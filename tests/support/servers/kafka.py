"""A local Apache Kafka cluster in KRaft mode, where each node is both broker and controller."""

import base64
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from typing import Self

from tests.support.servers.process import HOST, ServerProcess, free_port
from tests.support.servers.programs import Unavailable, kafka_command

QUICK_JVM = ("-Xms128m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
"""Starts soon and idles cheaply, at some cost in peak throughput."""

QUICK_BROKER = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # A killed broker may register again only once its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    # Tests make and delete thousands of small partitions.
    "log.index.size.max.bytes": 1 << 20,
    "log.segment.delete.delay.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


class KafkaBroker(ServerProcess):
    def __init__(self, java: Sequence[str], port: int | None) -> None:
        super().__init__(port)
        self.controller_port = free_port()
        self._java = java

    def format(self, cluster_id: str, config: Mapping[str, object], options: Sequence[str] = ()) -> None:
        config = {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{HOST}:{self.port},CONTROLLER://{HOST}:{self.controller_port}",
            "advertised.listeners": f"PLAINTEXT://{HOST}:{self.port}",
            "log.dirs": "data",
            **config,
        }
        (self.folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in config.items()))
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "--config=server.properties"]
        run = subprocess.run([*self._java, *tool, *options], cwd=self.folder, capture_output=True, text=True)
        if run.returncode:
            raise Unavailable(f"Kafka could not format its storage. It needs Java 17+.\n{run.stdout}{run.stderr}")

    def _command(self) -> list[str]:
        return [*self._java, "kafka.Kafka", "server.properties"]

    def _is_ready(self) -> bool:
        # The port opens long before the broker has joined the cluster.
        return b"Kafka Server started" in self.log.read_bytes()


class KafkaCluster:
    """`with KafkaCluster(3) as kafka: kafka.brokers[0].kill()`. `config` adds to server.properties or overrides it."""

    format_options: Sequence[str] = ()

    def __init__(
        self,
        size: int = 1,
        config: Mapping[str, object] | None = None,
        *,
        port: int | None = None,
        jvm: Sequence[str] = QUICK_JVM,
    ) -> None:
        java = [*kafka_command(), *jvm, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        java.append("-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info")
        self.brokers = [KafkaBroker(java, port and port + node) for node in range(size)]
        self.url = "kafka://" + ",".join(f"{HOST}:{broker.port}" for broker in self.brokers)
        voters = (f"{node}@{HOST}:{broker.controller_port}" for node, broker in enumerate(self.brokers))
        copies = min(size, 3)
        self._config = {
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": copies,
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "transaction.state.log.min.isr": copies // 2 + 1,
            **QUICK_BROKER,
            **(config or {}),
        }

    def restart(self) -> None:
        """Kill the brokers that run, start them all on the same ports and data, and wait until they serve."""
        for broker in self.brokers:
            broker.kill()
        for broker in self.brokers:
            broker.launch()
        for broker in self.brokers:
            broker.wait_until_ready()

    def close(self) -> None:
        for broker in self.brokers:
            broker.close()

    def __enter__(self) -> Self:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        try:
            for node, broker in enumerate(self.brokers):
                broker.format(cluster_id, {"node.id": node, **self._config}, self.format_options)
            self.restart()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

"""Real Kafka and Redis for tests and benchmarks."""

from tests.support.servers.kafka import KafkaBroker, KafkaCluster
from tests.support.servers.process import free_port
from tests.support.servers.programs import Unavailable
from tests.support.servers.redis import RedisServer

__all__ = ["KafkaBroker", "KafkaCluster", "RedisServer", "Unavailable", "free_port"]

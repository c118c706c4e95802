"""The bus on Apache Kafka.

It uses aiokafka's connections, requests and record codecs, but not its producer and consumer. Those cannot be cancelled
safely, may hang when stopped during an outage, and stop for good at a record that they cannot decode.
"""

from jitney_core.bus.kafka.bus import KafkaBus

__all__ = ["KafkaBus"]

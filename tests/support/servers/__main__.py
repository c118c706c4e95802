"""Run a local Kafka and Redis until interrupted. Their data is deleted at the end."""

import argparse
import signal
import sys
from contextlib import suppress

from tests.support.servers import KafkaCluster, RedisServer, Unavailable


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.support.servers", description=__doc__)
    parser.add_argument("--kafka-port", type=int, default=19092)
    parser.add_argument("--redis-port", type=int, default=16379)
    ports = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)

    print("Starting Kafka and Redis. The first run fetches them.", file=sys.stderr)
    with RedisServer(port=ports.redis_port) as redis, KafkaCluster(port=ports.kafka_port) as kafka:
        print("Ready; Ctrl-C stops them. In another terminal:\n", file=sys.stderr)
        print(f"export JITNEY_BUS={kafka.url} JITNEY_STORE={redis.url}")
        print(f"export JITNEY_TEST_KAFKA={kafka.url} JITNEY_TEST_REDIS={redis.url}", flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        with suppress(KeyboardInterrupt):
            main()
    except (Unavailable, RuntimeError) as error:
        sys.exit(str(error))

"""Deletes what a test left on the shared servers: a broker slows as its partitions pile up."""

import asyncio
from concurrent.futures import ThreadPoolExecutor


def delete_namespace(namespace: str, kafka_url: str, redis_url: str) -> None:
    with ThreadPoolExecutor(1) as thread:  # `asyncio.run` here would unset the event loop of an async fixture.
        thread.submit(asyncio.run, _delete_topics(namespace, kafka_url)).result()
    delete_keys(namespace, redis_url)


async def _delete_topics(namespace: str, url: str) -> None:
    from aiokafka.admin import AIOKafkaAdminClient

    admin = AIOKafkaAdminClient(bootstrap_servers=url.removeprefix("kafka://"))
    try:
        await admin.start()
        if topics := [topic for topic in await admin.list_topics() if topic.startswith(namespace)]:
            await admin.delete_topics(topics)
    finally:
        await admin.close()


def delete_keys(namespace: str, url: str) -> None:
    from redis import Redis

    with Redis.from_url(url) as redis:
        if keys := list(redis.scan_iter(match=f"*{namespace}*", count=10_000)):
            redis.unlink(*keys)

"""Kafka and Redis that go away, and Redis as a cluster and behind a sentinel."""

import asyncio

import pytest

from tests.crew.faults.rig import check_each_was_posted_once, eventually, outlast_the_lease, post, yard_in
from tests.support.servers import KafkaCluster, RedisServer
from tests.support.servers.process import HOST
from tests.support.servers.redis_groups import Sentinel, command, redis_cluster


async def in_the_middle(yard, name):
    """Steps before, in and after their write."""
    ids = [f"{name}-{place}" for place in ("before", "during", "after")]
    await post(yard, ids[0], before=name)
    await post(yard, ids[1], during=name)
    await post(yard, ids[2], after=name)
    await eventually(lambda: yard.notes(ids[0]) and ids[1] in yard.notes("stamps") and yard.notes(name))
    return ids


async def check_nothing_ran_again(yard, ids):
    await check_each_was_posted_once(yard, ids)
    for id in ids:
        assert len(yard.notes(id)) == 1
        assert len(await yard.journal(id, "step_assigned")) == 1
    assert all(process.alive for process in yard.crew.processes)


@pytest.mark.slow
async def test_outages_longer_than_the_lease_fail_no_task_and_run_no_step_again(tmp_path):
    with KafkaCluster() as kafka, RedisServer() as redis:
        async with yard_in(tmp_path, {"bus": kafka.url, "store": redis.url, "partitions": 2}) as yard:
            await yard.crew.serve_each("supervisor", "worker", "tools")
            for name, server in {"redis": redis, "broker": kafka.brokers[0]}.items():
                ids = await in_the_middle(yard, name)
                # It ends within its timeout, though nobody can be told so until long after.
                step = {"id": "timed", "skills": "post", "input": {"after": f"{name}-timed"}, "timeout": 3.5}
                await yard.client.submit(plan={"steps": [step]}, task_id=f"timed-{name}")
                await eventually(lambda name=name: yard.notes(f"{name}-timed"))
                server.kill()
                yard.open_gate(name)
                yard.open_gate(f"{name}-timed")
                await outlast_the_lease(2.5)
                await asyncio.to_thread(server.restart)
                await check_nothing_ran_again(yard, [*ids, f"timed-{name}"])


async def test_a_crew_spreads_over_a_redis_cluster_and_outlasts_a_restart_of_one_node(kafka_backend, tmp_path):
    async with redis_cluster(3) as nodes:
        url = "redis+cluster://" + ",".join(f"{HOST}:{node.port}" for node in nodes)
        async with yard_in(tmp_path, kafka_backend | {"store": url}) as yard:
            await yard.crew.serve("supervisor", "worker", "tools", "memory", lease_seconds=5)
            large = await yard.client.submit(skills="echo", parameters={"value": "x" * 600_000})
            assert await large.result(60) == "x" * 600_000
            ids = await in_the_middle(yard, "node")
            nodes[0].kill()
            yard.open_gate("node")
            ids += [(await post(yard, f"parcel-{number}")).id for number in range(20)]
            await asyncio.to_thread(nodes[0].restart)

            await check_nothing_ran_again(yard, ids)
            assert all(command(node, "DBSIZE") for node in nodes)


async def test_a_crew_follows_a_sentinel_to_the_new_master(kafka_backend, tmp_path):
    quick = {"repl-diskless-sync-delay": 0}
    with RedisServer(quick) as master, RedisServer({"replicaof": f"{HOST} {master.port}"}) as replica:
        await eventually(lambda: command(replica, "ROLE")[3] == "connected")
        with Sentinel(master) as sentinel:
            url = f"redis+sentinel://{HOST}:{sentinel.port}/main"
            async with yard_in(tmp_path, kafka_backend | {"store": url}) as yard:
                await yard.crew.serve("supervisor", "worker", "tools", lease_seconds=5)
                ids = await in_the_middle(yard, "failover")
                # Writes stop and the replica catches up, as a planned failover requires. Otherwise data is lost.
                command(master, "CLIENT", "PAUSE", 60_000, "WRITE")
                await eventually(lambda: command(replica, "ROLE")[4] == command(master, "ROLE")[1])
                master.kill()
                yard.open_gate("failover")

                await check_nothing_ran_again(yard, ids)
                assert command(replica, "ROLE")[0] == "master"

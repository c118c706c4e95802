"""An upstream system, which knows the base envelope and nothing of Jitney.

It is run in the folder where the envelope was compiled, and answers each JSON line on stdin with one on stdout.
Given brokers and a namespace it talks to Kafka itself. Without them it only encodes and decodes.
"""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from google.protobuf.json_format import ParseDict

sys.path.insert(0, ".")
from envelope_pb2 import AgentMessage


def encode(message):
    return ParseDict(message, AgentMessage()).SerializeToString().hex()


def decode(value):
    message = AgentMessage.FromString(bytes.fromhex(value))
    assert message.WhichOneof("content") == "task_result"
    result = message.task_result
    data = json.loads(result.result_data.decode() or "null")
    return {"task_id": message.task_id, "success": result.success, "data": data, "error": result.error_message}


async def main(brokers=None, namespace=None):
    async def send(topic, partition, key, message):
        value = bytes.fromhex(encode(message))
        await producer.send_and_wait(f"{namespace}.{topic}", value, key and key.encode(), partition)

    async def result(task_id):
        while task_id not in results:
            found = decode((await consumer.getone()).value.hex())
            results[found["task_id"]] = found
        return results[task_id]

    results = {}
    async with AsyncExitStack() as stack:
        if brokers:
            producer = await stack.enter_async_context(AIOKafkaProducer(bootstrap_servers=brokers))
            consumer = AIOKafkaConsumer(bootstrap_servers=brokers, auto_offset_reset="earliest")
            await stack.enter_async_context(consumer)
            topic = f"{namespace}.results"
            consumer.assign([TopicPartition(topic, number) for number in await producer.partitions_for(topic)])
        commands = {"encode": encode, "decode": decode, "send": send, "result": result}
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, *arguments = json.loads(line)
            answer = commands[name](*arguments)
            if asyncio.iscoroutine(answer):
                answer = await answer
            assert not [module for module in sys.modules if module.startswith("jitney")]
            print(json.dumps(answer), flush=True)


asyncio.run(main(*sys.argv[1:]))

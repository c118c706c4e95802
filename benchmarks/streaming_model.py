"""A model server that costs little for each token, so that it leaves the cores to what is measured.

Each token is the time at which it was due. A request asks for them with `tokens=N rate=R`.
"""

import asyncio
import json
import re
import sys
import time

import uvloop

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_ENVELOPE = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "clock"}


def _framed(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


def _chunk(text: str, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"content": text}, "finish_reason": finish}
    return _framed(json.dumps(_ENVELOPE | {"choices": [choice]}))


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while length := re.search(rb"content-length: (\d+)", (await reader.readuntil(b"\r\n\r\n")).lower()):
        body = await reader.readexactly(int(length[1]))
        [(tokens, rate)] = re.findall(rb"tokens=(\d+) rate=(\d+)", body)
        began = time.time()
        writer.write(_HEAD)
        for number in range(int(tokens)):
            due = began + number / int(rate)
            await asyncio.sleep(max(due - time.time(), 0))
            writer.write(_chunk(f" {due:.4f};"))
        writer.write(_chunk("", "stop") + _framed("[DONE]") + b"0\r\n\r\n")


async def _serve(port: int) -> None:
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # A client has closed its connection.
    server = await asyncio.start_server(_answer, "127.0.0.1", port, backlog=2_048)
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))

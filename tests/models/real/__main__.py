"""examples/analyst with a real model behind llama-server.

The 1.7B model must answer a question from the database, in words. The 135M model need only end cleanly, in budget.
Either must then hold a conversation of two turns, whose text streams.
"""

import argparse
import asyncio
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import httpx2

from jitney import App, TaskFailed
from tests.models.real.weights import convert
from tests.support.data import ROOT, shared_data
from tests.support.servers.process import HOST, ServerProcess
from tests.support.servers.programs import cached, find_program, run_fetcher

QUESTIONS = {
    "How many rows are in the Artist table?": "SELECT count(*) FROM Artist",
    "How many rows are in the Album table?": "SELECT count(*) FROM Album",
    "What is the Name in the Genre table where GenreId is 2?": "SELECT Name FROM Genre WHERE GenreId = 2",
}
CLEAN_STOPS = {"out_of_rounds", "out_of_time", "over_budget", "loop", "unreadable", "gave_up"}
ROUNDS, TOKENS, CONTEXT_TOKENS = 4, 2_500, 2_048


class Llama(ServerProcess):
    def __init__(self, size, threads):
        super().__init__(None)
        self._arguments = ["--model", _weights(size), "--threads", threads, "--ctx-size", CONTEXT_TOKENS]

    def _command(self):
        where = ["--host", HOST, "--port", self.port, "--parallel", 1, "--seed", 1, "--jinja", "--offline"]
        return list(map(str, [_program("llama-server"), *self._arguments, *where]))

    def _is_ready(self):
        try:
            return httpx2.get(f"http://{HOST}:{self.port}/health", trust_env=False).status_code == 200
        except httpx2.TransportError:
            return False


def _program(name):
    def fetch(folder):
        advice = "Install llama.cpp or micromamba"
        create = ["create", "--yes", "--quiet", "--prefix", str(folder), "--override-channels", "-c", "conda-forge"]
        run_fetcher([find_program("micromamba", advice), *create, "llama.cpp=*=cpu*"], advice)

    return shutil.which(name) or cached("llama.cpp", fetch) / "bin" / name


def _weights(size):
    def fetch(folder):
        folder.mkdir()
        convert(f"HuggingFaceTB/SmolLM2-{size}-Instruct", whole := folder / "whole.gguf")
        subprocess.run([_program("llama-quantize"), whole, folder / "q8.gguf", "Q8_0"], check=True, capture_output=True)
        whole.unlink()

    return cached(f"SmolLM2-{size}", fetch) / "q8.gguf"


async def ask(client, question):
    """The answer or the failure, and the results of the queries that were run."""
    task = await client.submit(question, skills="analyst")
    try:
        answer = await task.result()
    except TaskFailed as failure:
        answer = failure
    calls = [event.data["call"] async for event in task.events() if "value" in event.data.get("call", ())]
    for call in calls:
        print(f"  {call['kind']}: {str(call['value'])[:200]}")
    print(f"{question} -> {answer!r}", flush=True)
    spent = [sum(call.get("usage", {}).get(part, 0) for part in ("input_tokens", "output_tokens")) for call in calls]
    spent = list(filter(None, spent))
    assert 0 < len(spent) <= ROUNDS and sum(spent[:-1]) < TOKENS, f"Its calls took {spent} tokens."
    assert not isinstance(answer, TaskFailed) or answer.code in CLEAN_STOPS, answer
    return answer, [call["value"] for call in calls if call["name"] == "query_db"]


async def check(size, port, folder):
    database = folder / "music.sqlite"
    if size == "1.7B":
        shutil.copy(shared_data("chinook/chinook.sqlite"), database)
    else:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript("CREATE TABLE Artist (Name); INSERT INTO Artist VALUES ('a'), ('b');")
    model = {"url": f"http://{HOST}:{port}/v1", "native_tools": False, "timeout_seconds": 600}
    os.chdir(ROOT / "examples" / "analyst")
    async with App("analyst").embedded(
        folder,
        models={"default": model | {"context_tokens": CONTEXT_TOKENS, "max_output_tokens": 128}},
        tools={"database": f"sqlite:///{database}"},
        agents={"analyst": {"max_rounds": ROUNDS, "budget": {"tokens": TOKENS}}},
    ) as client:
        for question, sql in QUESTIONS.items():
            answer, results = await ask(client, question)
            if size != "1.7B":
                return
            with closing(sqlite3.connect(database)) as connection:
                truth = str(connection.execute(sql).fetchone()[0])
            if isinstance(answer, str) and truth in answer and "{" not in answer and truth in str(results):
                return
    raise SystemExit("No question was answered from the database.")


async def converse(port, folder):
    app = App("chat")
    app.model_agent("friend", instructions="Answer in one short sentence.", ask_user=False, recall=0, guards=False)
    model = {"url": f"http://{HOST}:{port}/v1", "name": "local", "timeout_seconds": 600, "max_output_tokens": 96}
    async with app.embedded(folder, models={"default": model | {"context_tokens": CONTEXT_TOKENS}}) as client:
        counts, prompts = [], []
        for text in ("What is the capital of France?", "And of Italy?"):
            message = await client.submit(text, skills="friend", conversation="c1", user="ana")
            pieces = []
            async for chunk in message.stream(until_reply=True):
                if chunk.kind == "reset":
                    pieces.clear()
                elif chunk.kind == "text":
                    pieces.append(chunk.data)
            answer = (await message.reply()).value
            print(f"{text} -> {pieces}", flush=True)
            assert "".join(pieces).strip() == answer, f"The reply is {answer!r}."
            calls = [event.data["call"] for event in await message.journal() if "usage" in event.data.get("call", ())]
            counts.append(len(pieces))
            prompts.append(calls[0]["usage"]["input_tokens"])
    assert max(counts) > 1, "Each answer came in one piece."
    assert prompts[1] > prompts[0], f"The prompts had {prompts} tokens, so the second, shorter message came alone."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=["135M", "1.7B"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with Llama(arguments.size, arguments.threads) as server, tempfile.TemporaryDirectory() as folder:
        asyncio.run(converse(server.port, Path(folder, "chat")))
        asyncio.run(check(arguments.size, server.port, Path(folder)))

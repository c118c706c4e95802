"""Recorded GPT-4o runs, replayed through real processes while workers are killed. `make replay` takes all of them."""

import asyncio
import json
import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest

from jitney import connect
from jitney.testing.model import Reply
from tests.support.crew import Crew
from tests.support.data import read_jsonl, shared_data
from tests.support.waiting import until

RUNS, KILLS = (100, 4) if os.environ.get("JITNEY_TEST_ALL_RUNS") else (5, 1)


def turns_of(run):
    """Each user message that was answered, with the replies to it."""
    turns = []
    for message in run["messages"]:
        if message["role"] == "user":
            turns.append((message["content"], []))
        elif message["role"] == "assistant":
            turns[-1][1].append(message)
    return [turn for turn in turns if turn[1]]


@pytest.mark.slow
async def test_recorded_runs_make_the_same_calls_and_no_journaled_call_is_repeated(
    model, sqlite_backend, tmp_path, monkeypatch
):
    chance = random.Random(6)
    runs = chance.sample(read_jsonl(shared_data("trajectories/tau_airline_runs.jsonl.gz")), RUNS)
    turns = [turns_of(run) for run in runs]
    recorded = {
        str(number): [[call["tool"], call["arguments"], call["result"]] for call in run["calls"]]
        for number, run in enumerate(runs)
    }
    tools = sorted({call[0] for calls in recorded.values() for call in calls})
    policy = shared_data("trajectories/tau_airline_system_prompt.md").read_text()
    (tmp_path / "recorded.json").write_text(json.dumps({"calls": recorded, "tools": tools, "policy": policy}))
    monkeypatch.setenv("AIRLINE_FOLDER", str(tmp_path))
    served = defaultdict(list)

    def reply(request):
        run, turn = map(int, re.search(r'Input: {"place":\[(\d+),(\d+)\]}', request.text).groups())
        position = sum(message["role"] == "assistant" for message in request.body["messages"])
        served[run, turn, position].append(serial := id(request))
        # A run that ends on a hand-over has no last word.
        message = [*turns[run][turn][1], {"content": "Goodbye."}][position]
        calls = message.get("tool_calls") or ()
        made = [(call["function"]["name"], call["function"]["arguments"]) for call in calls]
        return Reply(message["content"] or "", made, tokens=(serial, 1), call_ids=[call["id"] for call in calls])

    async def converse(client, run):
        attempts = 0
        for turn, (text, replies) in enumerate(turns[run]):
            who = {"user": str(run), "conversation": f"run-{run}"}
            task = await client.submit(text, skills="agent", parameters={"place": [run, turn]}, **who)
            assert await task.result() == (
                "Goodbye." if replies[-1].get("tool_calls") else replies[-1]["content"].strip()
            )
            events = [event.data async for event in task.events()]
            attempts += max(data.get("attempt", 1) for data in events) - 1
            paid = [data["call"] for data in events if isinstance(data.get("call"), dict) and "usage" in data["call"]]
            for position, call in enumerate(paid):
                # The journaled reply is the last that was asked for, so nobody asked again once it was there.
                assert call["usage"]["input_tokens"] == served[run, turn, position][-1]
        return attempts

    async def kill(workers):
        total = sum(len(replies) for run in turns for _, replies in run)
        for number, at in enumerate(sorted(chance.sample(range(total // 5, total // 2), KILLS))):
            await until(lambda at=at: len(model.requests) >= at, 900)
            await workers[number % len(workers)].restart()

    model.play(reply)
    settings = sqlite_backend | {"models": {"default": model.settings(context_tokens=128_000)}}
    with Crew(tmp_path, settings, app=Path(__file__).with_name("airline.py")) as crew:
        processes = [
            crew.launch("supervisor", "tools", "memory"),
            *(crew.launch("worker") for _ in range(min(KILLS, 2))),
        ]
        _, *workers = [await process.ready() for process in processes]
        async with connect(**sqlite_backend) as client:
            _, *resumed = await asyncio.gather(kill(workers), *(converse(client, run) for run in range(RUNS)))

    made = defaultdict(list)
    for run, *call in read_jsonl(tmp_path / "made.jsonl"):
        made[run].append(call)
    assert made == {run: [call[:2] for call in calls] for run, calls in recorded.items() if calls}
    assert sum(resumed), "No step was running on a worker that was killed."
    print(f"{sum(map(len, made.values()))} tool calls, {len(served)} rounds, {sum(resumed)} steps resumed.")

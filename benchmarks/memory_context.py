"""How many of the ids and amounts that calls used are in the final context of a conversation of 100 user turns.

The airline runs are joined end to end. Each user turn is a task: its text, its tool calls and the assistant's reply.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from jitney_core.services.memory import CONTEXT_TOKENS
from jitney_core.text.tokens import count_tokens
from jitney_core.values import Json
from jitney_memory.conversation.history import Exchange, History
from jitney_memory.conversation.rendering import context_of
from tests.support.data import read_jsonl, shared_data

TURNS = 100
_WANTED = re.compile(r"_id$|^flight_number$|^amount$")


@dataclass
class UserTurn:
    text: str
    reply: str = ""
    arguments: list[Json] = field(default_factory=list)
    tool_results: str = ""


def conversations() -> Iterator[list[UserTurn]]:
    turns: list[UserTurn] = []
    for run in read_jsonl(shared_data("trajectories/tau_airline_runs.jsonl.gz")):
        for message in run["messages"]:
            content = message.get("content") or ""
            if message["role"] == "user":
                turns.append(UserTurn(content))
            elif message["role"] == "tool":
                turns[-1].tool_results += content + "\n"
            else:
                turns[-1].reply += content
                turns[-1].arguments += [
                    json.loads(it["function"]["arguments"]) for it in message.get("tool_calls") or []
                ]
    remaining = iter(turns)
    while len(conversation := list(islice(remaining, TURNS))) == TURNS:
        yield conversation


def wanted_in(conversation: list[UserTurn]) -> set[str]:
    """The ids and amounts that a call used, and that the user, the assistant or a tool had mentioned."""
    appeared = "\n".join(f"{turn.text}\n{turn.reply}\n{turn.tool_results}" for turn in conversation)
    return {value for turn in conversation for value in _ids_and_amounts(turn.arguments) if holds(appeared, value)}


def holds(context: str, value: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", context))


def remembered(conversation: list[UserTurn], *, calls: bool = True) -> str:
    history = History()
    for number, turn in enumerate(conversation):
        history.add(Exchange(str(number), number, turn.text, {}, turn.reply, turn.arguments if calls else []))
    return context_of(history, CONTEXT_TOKENS).text


def sliding_window(conversation: list[UserTurn]) -> str:
    window = ""
    for turn in reversed(conversation):
        longer = f"{turn.text}\n{json.dumps(turn.arguments)}\n{turn.reply}\n{window}"
        if count_tokens(longer) > CONTEXT_TOKENS:
            break
        window = longer
    return window


def _ids_and_amounts(value: Json, key: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from _ids_and_amounts(inner, name)
    elif _WANTED.search(key):
        yield str(value)


def main() -> None:
    cases = [(conversation, wanted_in(conversation)) for conversation in conversations()]
    total = sum(len(wanted) for _, wanted in cases)
    print(f"{len(cases)} conversations, {total} ids and amounts")
    for name, context in {
        "all text, with no budget": lambda conversation: "\n".join(f"{it.text}\n{it.reply}" for it in conversation),
        "conversation memory": remembered,
        "memory shown no tool calls": lambda conversation: remembered(conversation, calls=False),
        "sliding window": sliding_window,
    }.items():
        texts = [context(conversation) for conversation, _ in cases]
        kept = [sum(holds(text, value) for value in wanted) for text, (_, wanted) in zip(texts, cases, strict=True)]
        worst = min(count / len(wanted) for count, (_, wanted) in zip(kept, cases, strict=True))
        print(f"{name:30} {sum(kept) / total:6.1%}; worst conversation {worst:.1%}")


if __name__ == "__main__":
    main()

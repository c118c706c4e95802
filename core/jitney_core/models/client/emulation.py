"""Tool calls for a model that has none of its own: the contracts go in the prompt, and each round is a JSON object."""

from msgspec import structs

from jitney_core import values
from jitney_core.models.exchange import Message, Prompt
from jitney_core.values import Json, Schema

_FORMAT = """Reply with one JSON object and nothing else. To use tools:
{"thought": "why", "actions": [{"name": "a tool's name", "parameters": {}}], "critical": false}"""
# Shown no kind of value, a small model copies a tool's JSON into its answer.
_TEXT_ANSWER = """When you have the final answer, say it in your own words, and do not copy a tool's JSON:
{"thought": "why", "answer": "The ... is ..."}"""
_JSON_ANSWER = """When you have the final answer:
{"thought": "why", "answer": ...}"""


def without_native_tools(prompt: Prompt) -> Prompt:
    if not prompt.tools:
        return prompt
    contracts = "\n".join(
        f"- {tool.name}: {tool.description} Parameters: {_json(tool.parameters)}" for tool in prompt.tools
    )
    messages: list[Message] = []
    for message in map(_as_text, prompt.messages):
        if messages and messages[-1].role == message.role:  # Many chat templates insist that roles alternate.
            last = messages.pop()
            message = Message(message.role, f"{last.text}\n\n{message.text}", files=last.files + message.files)
        messages.append(message)
    answer = _TEXT_ANSWER if prompt.output is None else _JSON_ANSWER
    system = f"{prompt.system}\n\nTools:\n{contracts}\n\n{_FORMAT}\n{answer}"
    return Prompt(messages, system, output=_round_schema(prompt), temperature=prompt.temperature)


def as_transcript(prompt: Prompt) -> Prompt:
    """Earlier rounds as the user's text, for a provider that takes a turn only with its own reasoning state.

    There is none for a round that another model answered, and it no longer holds once older rounds are summarised.
    """
    lines = []
    for message in prompt.messages:
        lines.append(message.text)
        if message.role == "assistant":
            lines += [f"You have called {action.name}({_json(action.arguments)})." for action in message.actions]
    return structs.replace(prompt, messages=[Message("user", "\n\n".join(filter(None, lines)), files=prompt.files)])


def _as_text(message: Message) -> Message:
    if message.role != "assistant" or not message.actions:
        return Message("assistant" if message.role == "assistant" else "user", message.text, files=message.files)
    actions = [{"name": action.name, "parameters": action.arguments} for action in message.actions]
    return Message("assistant", _json({"thought": message.text, "actions": actions, "critical": False}))


def _round_schema(prompt: Prompt) -> Schema:
    names = {"type": "string", "enum": [tool.name for tool in prompt.tools]}
    # With one tool, its own schema can be held to as well.
    parameters = _nestable(prompt.tools[0].parameters) if len(prompt.tools) == 1 else None
    action = _object(name=names, parameters=parameters or {"type": "object"})
    actions = {"type": "array", "items": action, "minItems": 1}
    text = {"type": "string"}
    answer = text if prompt.output is None else {"anyOf": [_nestable(prompt.output) or {}, text]}
    acting = _object(thought=text, actions=actions, critical={"type": "boolean"})
    return {"anyOf": [acting, _object(thought=text, answer=answer)]}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _nestable(schema: Schema) -> Schema | None:
    """A reference would point at the wrong root once its schema is inside another."""
    return None if '"$ref"' in _json(schema) else schema


def _json(value: Json) -> str:
    return values.encode(value).decode()

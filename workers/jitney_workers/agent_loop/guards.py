"""Checks on what goes into a model agent and what comes out. They catch mistakes, and do not stop prompt injection."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.process.exceptions import causes_of, text_of
from jitney_core.settings.models import GuardSettings
from jitney_core.values import Json, Schema, schemas
from jitney_core.values.functions import in_thread
from jitney_core.values.rule_syntax import KeyPath
from jitney_core.values.rules import Rule
from jitney_workers.context import Context

SAFE_REPLY = "I am sorry, but I cannot help with that."

# Controls, and the invisible signs that can reorder or hide text. Joiners stay, since some scripts need them.
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]")


class Guards:
    def __init__(self, settings: GuardSettings, output: Schema | None) -> None:
        if not settings.enabled:
            settings = GuardSettings(enabled=False)
        self.settings, self._output = settings, output
        self._input_rules = [rule_over(source, "text", "input") for source in settings.refuse_input]
        self._output_rules = [rule_over(source, "text", "input", "answer") for source in settings.refuse_output]
        self.safe_reply = SAFE_REPLY if settings.safe_reply is None and output is None else settings.safe_reply
        if self.safe_reply is not None and (faults := schemas.faults(output or {"type": "string"}, self.safe_reply)):
            raise DefinitionError(f"The safe reply does not fit the output. {' '.join(faults)}")

    def clean(self, value: Json) -> Json:
        match value:
            case str() if self.settings.enabled:
                return _HIDDEN.sub("", value)
            case list():
                return [self.clean(item) for item in value]
            case dict():
                return {self.clean(key): self.clean(item) for key, item in value.items()}
        return value

    def input_refusal(self, goal: str, variables: Mapping[str, Json]) -> str | None:
        if self.settings.enabled and len(goal) > self.settings.max_input_characters:
            return f"It has {len(goal):,} characters, and the limit is {self.settings.max_input_characters:,}."
        return _first_to_hold(self._input_rules, variables)

    def output_refusal(self, variables: Mapping[str, Json]) -> str | None:
        return _first_to_hold(self._output_rules, variables)

    def words_refusal(self, words: str, given: Mapping[str, Json]) -> str | None:
        """For what a model tells its user outside an answer. The rules see it in each text field of the `output`."""
        if self._output is None:
            return self.output_refusal({**given, "answer": words})
        for rule in self._output_rules:
            paths = [path[1:] for path in rule.paths if path[0] == "answer"]
            said, blank = (
                _verdict(rule, {**given, "answer": _filled(self._output, self._output, paths, text)})
                for text in (words, "")
            )
            # The other fields are absent, so a rule about them has no verdict. Words that leave a rule without one,
            # as in `answer.public && answer.note.contains('x')`, are what it looks for.
            if said or (said is None and blank is not None):
                return f"The rule {rule.source!r} holds."
        return None


def _verdict(rule: Rule, variables: Mapping[str, Json]) -> bool | None:
    try:
        return rule.holds(variables)
    except InputError:
        return None


def _filled(root: Schema, schema: Json, paths: list[KeyPath], text: str, seen: tuple[str, ...] = ()) -> Json:
    """A value with `text` wherever the schema takes free text, and nothing else. None if it takes none.

    Where the schema leaves the fields open, they are those of the `paths` that a rule reads.
    """
    schema = schema if isinstance(schema, dict) else {}
    if reference := schema.get("$ref"):
        section, _, name = reference[2:].partition("/")
        target = root.get(section, {}).get(name) if section else root
        return None if reference in seen else _filled(root, target, paths, text, (*seen, reference))
    if options := [it for key in ("anyOf", "oneOf", "allOf") for it in schema.get(key, ())]:
        forms = [it for option in options if (it := _filled(root, option, paths, text, seen)) is not None]
        objects = [it for it in forms if isinstance(it, dict)]
        return {name: it for form in objects for name, it in form.items()} if objects else next(iter(forms), None)
    kinds, read = schema.get("type", ()), {path[0] for path in paths if path}
    if "array" in kinds:
        places = schema.get("prefixItems") or [schema.get("items")]
        return [_filled(root, place, [], text, seen) for place in places]
    if "object" in kinds or "properties" in schema or (read and not kinds):
        fields = schema.get("properties") or dict.fromkeys(read or ["text"], schema.get("additionalProperties"))
        filled = {
            name: _filled(root, field, [path[1:] for path in paths if path[:1] == (name,)], text, seen)
            for name, field in fields.items()
        }
        return {name: value for name, value in filled.items() if value is not None}
    is_free = not schema.keys() & {"enum", "const", "format", "pattern"}
    return text if is_free and ("string" in kinds or not kinds) else None


def rule_over(source: str, *known: str) -> Rule:
    rule = Rule(source)
    if unknown := min(rule.names.difference(known), default=None):
        raise DefinitionError(
            f"The rule {source!r} reads {unknown!r}, which it is not given. {nearest(unknown, known)}"
        )
    return rule


def _first_to_hold(rules: list[Rule], variables: Mapping[str, Json]) -> str | None:
    for rule in rules:
        try:
            if rule.holds(variables):
                return f"The rule {rule.source!r} holds."
        except InputError as error:  # What cannot be checked is not let through.
            return str(error)
    return None


class Verifier:
    """An agent's own check of its answer. A failure is shown to the model before its next try."""

    def __init__(self, check: Callable[..., Any] | str) -> None:
        self._check = rule_over(check, "text", "input", "answer") if isinstance(check, str) else check
        self._takes_context = not isinstance(check, str) and _takes_context(check)

    async def fault_in(self, answer: object, variables: dict[str, Json], context: Context) -> str | None:
        """The verdict is recorded, since a replay must take the same path."""
        calls, judge = context._calls, partial(self._judge, answer, variables, context)
        if not self._takes_context:
            return cast(str | None, await calls.observe("verify", judge))
        fault = await judge()  # It runs on a replay too, so that the calls which it made are reached.
        return cast(str | None, await calls.observe("verify", lambda: fault))

    async def _judge(self, answer: object, variables: dict[str, Json], context: Context) -> str | None:
        if not callable(self._check):
            try:
                return None if self._check.holds(variables) else f"This must be true: {self._check.source}"
            except InputError as error:
                return str(error)
        check = partial(self._check, context, answer) if self._takes_context else partial(self._check, answer)
        try:
            verdict = check() if inspect.iscoroutinefunction(check) else await in_thread(check, "verify")
            verdict = await verdict if inspect.isawaitable(verdict) else verdict
        except Exception as error:
            if not all(isinstance(cause, AssertionError | ValueError) for cause in causes_of(error)):
                raise
            verdict = " ".join(filter(None, map(text_of, causes_of(error)))) or False
        if isinstance(verdict, str):
            return shorten(verdict) or None
        return None if verdict is None or verdict else "The answer is wrong."


def _takes_context(check: object) -> bool:
    parameters = inspect.signature(check).parameters.values() if callable(check) else ()
    needed = [it for it in parameters if it.default is it.empty]
    named = [it for it in needed if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    count = len(named or needed)  # A wrapper may have only *args and **kwargs.
    if count not in (1, 2):
        raise DefinitionError("verify takes a CEL rule, or a function of (answer) or of (ctx, answer).")
    return count == 2

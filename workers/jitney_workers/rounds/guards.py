"""Checks on what goes into a model agent and what comes out. They catch mistakes, and do not stop prompt injection."""

import re
from collections.abc import Mapping

from jitney_core.errors import DefinitionError, InputError, nearest
from jitney_core.settings.models import GuardSettings
from jitney_core.values import Json, Schema, schemas
from jitney_core.values.rules import Rule

SAFE_REPLY = "I am sorry, but I cannot help with that."

# Controls, and the invisible signs that can reorder or hide text. Joiners stay, since some scripts need them.
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff\U000e0000-\U000e007f]")


class Guards:
    def __init__(self, settings: GuardSettings, output: Schema | None) -> None:
        if not settings.enabled:
            settings = GuardSettings(enabled=False)
        self.settings = settings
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

    def against_input(self, goal: str, variables: Mapping[str, Json]) -> str | None:
        if self.settings.enabled and len(goal) > self.settings.max_input_characters:
            return f"It has {len(goal):,} characters, and the limit is {self.settings.max_input_characters:,}."
        return _first_to_hold(self._input_rules, variables)

    def against_output(self, variables: Mapping[str, Json]) -> str | None:
        return _first_to_hold(self._output_rules, variables)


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

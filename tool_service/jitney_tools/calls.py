"""A call whose arguments have passed their checks, and the questions that it may put to a person."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from jitney_core import limits, schemas, values
from jitney_core.errors import InputError, JitneyError
from jitney_core.reviews import Question, ReviewKind
from jitney_core.rules import Rule
from jitney_core.services.operations import Caller
from jitney_core.services.tools import Permit, ToolCall
from jitney_core.values import Json
from jitney_tools.contract import Contract
from jitney_tools.operands import digest, operand
from jitney_tools.repair import repair
from jitney_tools.sources import Tool

_QUOTED_BYTES = limits.RECORD_BYTES // 4


@dataclass(frozen=True)
class Call:
    id: str
    caller: Caller
    tool: Tool
    permit: Permit
    arguments: dict[str, Json]
    """As repaired: what a person approves, and what the tool is given."""
    typed: dict[str, Any]
    """As the tool will understand them."""
    repairs: list[str]

    @classmethod
    def checked(cls, caller: Caller, request: ToolCall, tool: Tool) -> "Call":
        """Raises `InputError`, naming each field at fault."""
        try:
            arguments, repairs = repair({"type": "object"} | tool.contract.input, request.arguments)
        except InputError as error:
            raise InputError(f"Tool {request.tool!r} cannot take this input. {error}") from None
        try:
            typed = tool.interpret(arguments)
        except InputError:
            raise
        except Exception as error:  # A user's own validator may raise anything.
            raise InputError(f"Tool {request.tool!r} cannot take this input. Checking it raised {error!r}.") from None
        return cls(request.id, caller, tool, request.permit or Permit(), arguments, typed, repairs)

    @property
    def contract(self) -> Contract:
        return self.tool.contract

    @cached_property
    def global_id(self) -> str:
        return digest([self.caller.tenant, self.caller.task_id, self.id])

    def approval(self) -> Question | None:
        """What a person must agree to before the call runs, if anything."""
        reason = _why(self.contract.needs_approval, self.typed)
        return self._question("approval", f"May {self} run? It needs approval {reason}.") if reason else None

    def concern(self, result: object) -> str:
        """Why a person must see this result, if they must."""
        reason = _why(self.contract.review, self.typed | {"result": result})
        return f"It needs review {reason}." if reason else ""

    def review(self, result: Json, concern: str) -> Question:
        question = self._question("result", f"Is the result of {self} right? {concern}")
        return msgspec.structs.replace(question, result=result, returns=self.contract.output or None)

    def doubt(self) -> Question:
        """What to ask if this round of the call ends with no known outcome."""
        question = self._question("in_doubt", f"{self} started, and may or may not have taken effect.")
        question.id += f":{self.permit.reruns}"
        question.returns = self.contract.output or None
        if len(values.canonical(self.arguments)) > _QUOTED_BYTES:  # It must fit in one record.
            question.arguments = schemas.show(self.arguments, 2_000)
        return question

    def _question(self, kind: ReviewKind, text: str) -> Question:
        return Question(
            f"{self.id}:{kind}", kind, text, call_id=self.id, tool=self.contract.name, arguments=self.arguments
        )

    def __str__(self) -> str:
        return f"{self.contract.name}({schemas.show(self.arguments, 300)})"


def _why(condition: Rule | bool, variables: dict[str, Any]) -> str:
    if isinstance(condition, bool):
        return "every time" if condition else ""
    try:
        holds = condition.holds({name: operand(variables[name]) for name in condition.names if name in variables})
    except JitneyError as error:
        # A rule that cannot be decided must not wave a call through.
        return f"because its rule could not be decided ({str(error).removesuffix('.')})"
    return f"because {condition.source}" if holds else ""

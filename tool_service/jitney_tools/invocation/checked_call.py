"""A call whose arguments have passed their checks, and the questions that it may put to a person."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from jitney_core import limits, values
from jitney_core.errors import InputError, JitneyError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import Corroborate, Permit, Raised, ToolCall, identity_of
from jitney_core.tasks.reviews import Question, ReviewKind, corroboration_question
from jitney_core.values import Json, schemas
from jitney_core.values.rules import Rule
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.normalisation import digest, normalise
from jitney_tools.contracts.tool import Tool
from jitney_tools.invocation.repair import repair

_QUOTED_BYTES = limits.RECORD_BYTES // 4


@dataclass(frozen=True)
class CheckedCall:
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
    def checked(cls, caller: Caller, request: ToolCall, tool: Tool) -> "CheckedCall":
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

    @property
    def chain(self) -> list[str]:
        """The tasks that share this call: those that its own task retries, oldest first, and then that task."""
        return [*self.caller.earlier_tasks, self.caller.task_id]

    @cached_property
    def global_id(self) -> str:
        """The idempotency key that the tool is given."""
        return digest([self.caller.tenant, self.chain[0], self.id])

    def refusal(self) -> Raised | None:
        """Why the contract forbids the call, if it does. A rule that cannot be decided forbids it."""
        return self.broken_rule() or self._forbidden()

    def broken_rule(self) -> Raised | None:
        for rule, message in self.contract.rules:
            holds, doubt = self._decide(rule)
            read = {field: normalise(self.typed[field]) for field in sorted(rule.names & self.typed.keys())}
            if not holds and not (doubt and None in read.values()):  # An optional that was left out breaks no rule.
                reason = doubt or f"It breaks the rule {rule.source}, with {schemas.show(read, 300)}. {message}"
                text = f"Tool {self.contract.name!r} cannot take this input. {reason}"
                return Raised(text.strip(), "invalid_arguments", "fatal")
        return None

    def approval(self) -> Question | None:
        """What a person must agree to before the call runs, if anything."""
        reason = self._why(self.contract.needs_approval)
        return self._question("approval", f"May {self} run? It needs approval {reason}.") if reason else None

    def corroborate(self) -> Corroborate | None:
        if not self.contract.corroborate:
            return None
        question = self._question("approval", f"May {self} run? Its arguments lack support.")
        question.id = corroboration_question(self.id).id
        return Corroborate(self.contract.corroborate, question)

    def concern(self, result: object) -> str:
        """Why a person must see this result, if they must."""
        reason = self._why(self.contract.review, result=result)
        return f"It needs review {reason}." if reason else ""

    def review(self, result: Json, concern: str) -> Question:
        question = self._question("result", f"Is the result of {self} right? {concern}")
        return msgspec.structs.replace(question, result=result, returns=self.contract.output or None)

    def doubt(self, run: str) -> Question:
        """What to ask about a run that has no known outcome."""
        question = self._question("in_doubt", f"{self} started, and may or may not have taken effect.")
        question.id += f":0:{run}"  # Stored reviews have ids of this form, and must still be found by them.
        question.run, question.once = run, bool(self.contract.once)
        question.returns = self.contract.output or None
        if len(values.canonical(self.arguments)) > _QUOTED_BYTES:  # It must fit in one record.
            question.arguments = schemas.show(self.arguments, 2_000)
        return question

    def escalation(self, failure: Raised, number: int) -> Question:
        """It is put as a question about a result, which here is an error."""
        question = self._question("result", f"{self} failed ({failure.code}): {failure.message}")
        question.id = self.escalation_id(number)
        question.returns = self.contract.output or None
        return question

    def escalation_id(self, number: int) -> str:
        return f"{self.id}:failed:{number}"

    def _forbidden(self) -> Raised | None:
        if (allow := self.contract.allow) is None:
            return None
        holds, doubt = self._decide(allow)
        if holds:
            return None
        reason = doubt or f"It is allowed only when {allow.source}."
        return Raised(f"This call to {self.contract.name!r} is forbidden. {reason}", "forbidden", "fatal")

    def _question(self, kind: ReviewKind, text: str) -> Question:
        contract = self.contract
        return Question(f"{self.id}:{kind}", kind, text, contract.queue, self.id, contract.name, self.arguments)

    def _why(self, condition: Rule | bool, **more: object) -> str:
        if isinstance(condition, bool):
            return "every time" if condition else ""
        holds, doubt = self._decide(condition, **more)
        if doubt:  # A rule that cannot be decided must not wave a call through.
            return f"because its rule could not be decided ({doubt.removesuffix('.')})"
        return f"because {condition.source}" if holds else ""

    def _decide(self, rule: Rule, **more: object) -> tuple[bool, str]:
        """Whether the rule holds, and why that is not known, if it is not."""
        # The caller's identity comes last, so that no argument can pass itself off as the caller.
        variables = {**self.typed, **more, "arguments": dict(self.typed), **identity_of(self.caller)}
        try:
            return rule.holds({name: normalise(variables[name]) for name in rule.names if name in variables}), ""
        except JitneyError as error:
            return False, str(error)

    def __str__(self) -> str:
        return f"{self.contract.name}({schemas.show(self.arguments, 300)})"

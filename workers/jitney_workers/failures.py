"""What an agent's exception means for its step, and how it is shown."""

from jitney_core import limits
from jitney_core.calls import Failure
from jitney_core.errors import DefinitionError, Fail, InputError, Rejected, ServiceError, ToolError, shorten
from jitney_core.tracebacks import users_traceback
from jitney_core.values import Json
from jitney_workers.calls.recorder import BudgetSpent


class Stopped(Fail):
    """A model agent's end, short of an answer."""

    def __init__(self, message: str, code: str, details: dict[str, Json]) -> None:
        super().__init__(message, code=code)
        self.details = details


def failure_of(error: BaseException) -> Failure:
    failure = _classify(error)
    failure.code = shorten(str(failure.code), limits.NAME_CHARACTERS)
    failure.traceback = users_traceback(error, __file__)
    return failure


def _classify(error: BaseException) -> Failure:
    match error:
        case BaseExceptionGroup():  # From a TaskGroup. One final failure is enough to make a retry useless.
            return max(map(_classify, error.exceptions), key=lambda failure: failure.final)
        case BudgetSpent():
            return Failure(error.code, _text(error), final=True, details={"limit": error.limit})
        case Stopped():
            return Failure(error.code, _text(error), final=True, details=error.details)
        case Fail() | Rejected():
            return Failure(error.code, _text(error), final=True)
        case ToolError():
            return Failure(error.code, _text(error), final=error.kind == "fatal")
        case ServiceError():
            return Failure(error.code, _text(error))
        case InputError():
            return Failure("invalid_input", _text(error), final=True)
        case DefinitionError():
            return Failure("invalid_definition", _text(error), final=True)
    return Failure("agent_error", f"{type(error).__name__}: {_text(error)}".removesuffix(": "))


def _text(error: BaseException) -> str:
    try:
        return shorten(str(error))
    except Exception:
        return "(its message cannot be shown)"

"""What an agent's exception means for its step, and how it is shown."""

from jitney_core import limits
from jitney_core.errors import DefinitionError, Fail, InputError, Rejected, ServiceError, ToolError, shorten
from jitney_core.process.exceptions import causes_of, describe_error, text_of, users_traceback
from jitney_core.tasks.calls import Failure
from jitney_core.values import Json
from jitney_workers.calls.recorder import BudgetSpent


class Stopped(Fail):
    """A model agent's end, short of an answer."""

    def __init__(self, message: str, code: str, details: dict[str, Json]) -> None:
        super().__init__(message, code=code)
        self.details = details


def failure_of(error: BaseException) -> Failure:
    # Of a TaskGroup's errors, one final failure is enough to make a retry useless, and one with a code says most.
    failure = max(map(_classify, causes_of(error)), key=lambda it: (it.final, it.code != "agent_error"))
    failure.code = shorten(str(failure.code), limits.NAME_CHARACTERS)
    failure.traceback = users_traceback(error, __file__)
    return failure


def _classify(error: BaseException) -> Failure:
    text = shorten(text_of(error))
    match error:
        case BudgetSpent():
            return Failure(error.code, text, final=True, details={"limit": error.limit})
        case Stopped():
            return Failure(error.code, text, final=True, details=error.details)
        case Fail() | Rejected():
            return Failure(error.code, text, final=True)
        case ToolError():
            return Failure(error.code, text, final=error.kind == "fatal")
        case ServiceError():
            return Failure(error.code, text)
        case InputError():
            return Failure("invalid_input", text, final=True)
        case DefinitionError():
            return Failure("invalid_definition", text, final=True)
    return Failure("agent_error", describe_error(error))

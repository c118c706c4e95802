"""A function that runs in a tool's place."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from jitney_core.errors import DefinitionError
from jitney_tools.contracts.tool import ToolContext, run_in_thread_to_end
from jitney_tools.invocation.checked_call import CheckedCall
from jitney_tools.sources.python import PythonTool


class Replacement:
    def __init__(self, name: str, function: Callable[..., Any], tool: PythonTool | None) -> None:
        """A function with the wrong parameters is refused now. In a write, it would only show as a call in doubt."""
        if not callable(function):
            raise DefinitionError(f"Replace {name!r} with a function, such as lambda **_: {function!r}.")
        self._function = function
        self._context_parameter = None
        if tool is None:
            return
        signature = inspect.signature(function)
        if tool.context_parameter in signature.parameters:
            self._context_parameter = tool.context_parameter
        names = [*tool.contract.input.get("properties", ()), *filter(None, [self._context_parameter])]
        try:
            signature.bind(**dict.fromkeys(names))
        except TypeError as error:
            wanted = ", ".join(names) or "no arguments"
            raise DefinitionError(f"The replacement for {name!r} must take {wanted}: {error}.") from None

    async def run(self, call: CheckedCall) -> object:
        arguments = dict(call.typed)
        if self._context_parameter:
            arguments[self._context_parameter] = ToolContext(call.global_id, call.caller.tenant, call.caller.user)
        result = await run_in_thread_to_end(partial(self._function, **arguments), call.contract.name)
        return await result if inspect.isawaitable(result) else result

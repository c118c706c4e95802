"""A Python function as a tool."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from jitney_core.errors import DefinitionError
from jitney_core.values import Json
from jitney_core.values.file_type import files_in
from jitney_core.values.functions import Function
from jitney_tools.contracts.contract import Contract
from jitney_tools.contracts.options import ToolOptions, amend
from jitney_tools.contracts.tool import ToolContext, run_in_thread_to_end


class PythonTool:
    def __init__(self, function: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        if not callable(function):
            raise DefinitionError(f"A tool is a function, and {function!r} is not one. To name a tool, write name=.")
        name = options.get("name")
        self.name: str = getattr(function, "__name__", "<unnamed>") if name is None else name
        label = f"Tool {self.name!r}"
        if name is None and not self.name.isidentifier():
            raise DefinitionError(f"{label} has no name of its own. Give it one with name=.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise DefinitionError(f"{label} yields, but a tool has one result. Return a list.")

        self.function = function
        self.signature = Function(function, label=label, context=ToolContext, context_names=("call", "ctx", "context"))
        signature = self.signature
        self.context_parameter = signature.context_parameter
        bare = Contract(
            name=self.name, description=signature.description, input=signature.input, output=signature.output
        )
        self.contract = amend(bare, options)

    def interpret(self, arguments: dict[str, Json]) -> dict[str, Any]:
        typed = self.signature.arguments(arguments, None)
        return {name: value for name, value in typed.items() if name != self.context_parameter}

    def to_json(self, result: object) -> Json:
        return self.signature.result(result)

    async def run(self, arguments: dict[str, Json], context: ToolContext) -> object:
        typed = self.signature.arguments(arguments, context)
        for file in files_in(typed) if context._file_data else ():
            if not file.has_data:
                file.fill(context._file_data[file.id])
        call = partial(self.function, **typed)
        if self.signature.is_async:
            return await call()
        result = await run_in_thread_to_end(call, f"tool {self.name}")
        # A plain decorator hides that the function under it is async.
        return await result if inspect.isawaitable(result) else result

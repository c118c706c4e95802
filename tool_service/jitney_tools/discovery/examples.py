"""Holds a contract's examples to the contract, since a model copies what it is shown."""

from collections.abc import Iterator

from jitney_core.errors import InputError
from jitney_core.services.operations import Caller
from jitney_core.services.tools import ToolCall
from jitney_core.values import schemas
from jitney_tools.calls import Call
from jitney_tools.sources import Tool


def example_faults(tool: Tool) -> Iterator[str]:
    contract = tool.contract
    for number, example in enumerate(contract.examples, 1):
        label = f"Tool {contract.name!r}, example {number}:"
        if faults := schemas.faults(contract.input, example.arguments):
            yield f"{label} its arguments break the input schema. {' '.join(faults)}"
        else:
            try:
                if broken := Call.checked(Caller(), ToolCall("", contract.name, example.arguments), tool).broken_rule():
                    yield f"{label} {broken.message}"
            except InputError as error:
                yield f"{label} {error}"
        if example.result is not None and (faults := schemas.faults(contract.output, example.result)):
            yield f"{label} its result breaks the output schema. {' '.join(faults)}"

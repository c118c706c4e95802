"""Whether one tool can be the undo of another."""

from jitney_core.plans import shapes
from jitney_tools.contracts.contract import Contract


def objection_to_undo(write: Contract, undo: Contract) -> str:
    """Why the undo could not be called with the write's arguments and result, if it could not."""
    if undo.effect == "read":
        return "its effect is 'read', so it changes nothing"
    offered = {"result": shapes.shape_of(write.output)}
    offered |= {name: shapes.shape_of(schema, write.input) for name, schema in write.parameters.items()}
    for name, schema in undo.parameters.items():
        wanted = shapes.shape_of(schema, undo.input)
        if name not in offered:
            if name in undo.input.get("required", ()):
                return f"it needs {name!r}, and an undo can be given only {', '.join(offered)}"
        elif not shapes.may_convert(offered[name], wanted):
            return f"its {name!r} must be {shapes.describe(wanted)}, and would be {shapes.describe(offered[name])}"
    return ""

"""A model seldom writes the same arguments in the same way twice, and its retry must still be known for one."""

import decimal

from jitney_core import values
from jitney_core.errors import InputError
from jitney_core.plans.model import Playbook
from jitney_core.values import Json
from jitney_supervisor.routing.kinds import ParameterType
from jitney_supervisor.routing.parameters import declared_parameters

_UNROUNDED = decimal.Context(prec=decimal.MAX_PREC)


def without_idle_nulls(playbook: Playbook, given: dict[str, Json]) -> dict[str, Json]:
    """Many models send null for what they leave out. It is kept only for a parameter that can be null."""
    declared = declared_parameters(values.encode(playbook.parameters), ())
    idle = {name for name, it in declared.items() if not it.required and not it.kind.accepts(None)}
    return {name: value for name, value in given.items() if value is not None or name not in idle}


def meaning_of(playbook: Playbook, given: dict[str, Json]) -> dict[str, Json]:
    """Equal for arguments that give the playbook the same values, such as 5, 5.0, "5" and a default of 5."""
    declared = declared_parameters(values.encode(playbook.parameters), ())
    fields = playbook.parameters.get("properties", {})
    meant = {name: values.to_json(field["default"]) for name, field in fields.items() if "default" in field} | given
    return {name: _read(declared[name].kind, it) if name in declared else _whole(it) for name, it in meant.items()}


def _read(kind: ParameterType, given: Json) -> Json:
    try:
        value = kind.convert(given)
        return str(decimal.Decimal(str(value)).normalize(_UNROUNDED)) if kind.is_decimal else _whole(value)
    except (InputError, decimal.DecimalException):  # It is null, or the supervisor will refuse it and say why.
        return given


def _whole(value: Json) -> Json:
    match value:
        case dict():
            return {key: _whole(item) for key, item in value.items()}
        case list():
            return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value

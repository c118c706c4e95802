"""A schedule is checked where it is declared, so that a fault does not first show when it is due."""

from typing import Any, get_args

from cronsim import CronSimError

from jitney_core import limits, values
from jitney_core.errors import DefinitionError, InputError, nearest, shorten
from jitney_core.plans import shapes
from jitney_core.plans.fitting import Scope
from jitney_core.plans.parsing import check_keys
from jitney_core.plans.schedule import CatchUp, Overlap, Schedule
from jitney_core.process.clock import check_zone
from jitney_core.values import Schema


def parse_schedule(given: object, parameters: Schema) -> Schedule:
    """From a `Schedule`, a map of its fields or a bare cron expression, for a playbook with these parameters."""
    if isinstance(given, dict):
        check_keys(given, Schedule.__struct_fields__, "It")
        fields: dict[str, Any] = {"cron": ""} | given
        given = Schedule(**fields)
    schedule = Schedule(given) if isinstance(given, str) else given
    if not isinstance(schedule, Schedule):
        raise DefinitionError(f'It must look like Schedule("0 9 * * 1-5"), but is {shorten(repr(given), 80)}.')
    for name in ("cron", "zone", "tenant"):
        text = getattr(schedule, name)
        if not (isinstance(text, str) and text.isprintable() and len(text) <= limits.NAME_CHARACTERS):
            raise DefinitionError(f"Its {name} must be one short line of text, but is {shorten(repr(text), 80)}.")
    for name, choices in (("overlap", get_args(Overlap)), ("catch_up", get_args(CatchUp))):
        if (chosen := getattr(schedule, name)) not in choices:
            raise DefinitionError(f"Its {name} is {shorten(repr(chosen), 80)}. Give one of {', '.join(choices)}.")
    try:
        check_zone(schedule.zone or "UTC")
        if schedule.time_after(0, "UTC") is None:
            raise CronSimError("No date matches it")
        arguments = _checked_parameters(values.to_json(schedule.parameters), parameters)
    except CronSimError as error:
        hint = 'Write minute, hour, day, month and weekday, as in "0 9 * * 1-5".'
        raise DefinitionError(f"{schedule.cron!r} is not a usable cron expression. {error}. {hint}") from None
    except InputError as error:
        raise DefinitionError(str(error)) from None
    return Schedule(schedule.cron, schedule.zone, arguments, schedule.tenant, schedule.overlap, schedule.catch_up)


def _checked_parameters(given: object, schema: Schema) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise DefinitionError(f"Its parameters must map names to values, but are {shorten(repr(given), 80)}.")
    known = schema.get("properties", {})
    for name, value in given.items():
        if name not in known:
            raise DefinitionError(f"The playbook has no parameter {name!r}. {nearest(name, known)}")
        shape = shapes.shape_of(known[name], schema)
        if reason := Scope({}, {}, shapes.ANY).misfit(value, shape, f"Its parameter {name!r}", is_data=True):
            raise DefinitionError(reason)
    if missing := [name for name in schema.get("required", ()) if name not in given]:
        raise DefinitionError(f"It gives no value for the parameter {missing[0]!r}. Add one to its `parameters`.")
    return given

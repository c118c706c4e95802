from datetime import date

from pydantic import create_model

from jitney_core.plans.model import PlanSpec, Playbook
from jitney_supervisor.routing.parameters import ParameterError, bind

TODAY = date(2024, 5, 15)  # A Wednesday.


def taking(**hints):
    """A playbook whose parameters have these types. A pair is a type and its default."""
    return Playbook("book", PlanSpec([]), create_model("Parameters", **hints).model_json_schema())


def read(playbook, text, **given):
    """The bound parameters, or the code of the refusal."""
    try:
        return bind(playbook, given, text=text, today=TODAY)
    except ParameterError as error:
        return error.code


def catalogue(examples):
    return [Playbook(name, PlanSpec([]), examples=list(texts)) for name, texts in examples.items()]

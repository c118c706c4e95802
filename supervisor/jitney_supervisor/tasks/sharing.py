"""Tasks of one playbook share one plan when they are read back, as they did when they were planned.

A copy for each would be most of the memory of a supervisor that has taken over, and a good part of its time.
"""

from functools import lru_cache

import msgspec

from jitney_core.journal.events import Planned, StepExpanded, TaskEvent, decode_event
from jitney_core.plans.model import PlanSpec

_WITH_PLAN = (Planned.kind, StepExpanded.kind)
_NO_PLAN = msgspec.Raw(b'{"steps":[]}')

_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_join = msgspec.json.Encoder().encode
_shared_plan = lru_cache(maxsize=256)(msgspec.json.Decoder(PlanSpec).decode)


def decode_sharing_plans(kind: str, payload: bytes) -> TaskEvent:
    if kind not in _WITH_PLAN or "playbook" not in (fields := _split(payload)):
        return decode_event(kind, payload)
    event = decode_event(kind, _join(fields | {"plan": _NO_PLAN}))
    assert isinstance(event, Planned | StepExpanded)
    event.plan = _shared_plan(bytes(fields["plan"]))
    return event

import inspect
from typing import Any

import pytest
from msgspec.structs import asdict

from jitney import Task
from jitney.client.arguments import decode_signal, encode_signal
from jitney.client.sync import SyncTask
from jitney.signals import SIGNALS
from jitney_core.wire import ControlSignal

EXAMPLES = {str: "why", int: 7, float: 0.5, bool: True, Any: {"by": [1]}, str | None: "acme"}


def test_every_signal_that_changes_a_task_has_one_row():
    wanted = set(ControlSignal.SignalType.keys()) - {"STATUS_QUERY", "ERASE"}  # ERASE is one part of client.erase.
    assert sorted(signal.wire_type for signal in SIGNALS.values()) == sorted(wanted)


@pytest.mark.parametrize("name", SIGNALS)
def test_both_clients_take_the_fields_of_a_signals_body(name):
    signal = SIGNALS[name]
    for handle in (Task, SyncTask):
        _, *parameters = inspect.signature(getattr(handle, signal.method)).parameters
        assert parameters == [field.name for field in signal.fields]


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_keeps_its_arguments_on_the_wire(name):
    signal = SIGNALS[name]
    body = signal.body(**{field.name: EXAMPLES[field.type] for field in signal.fields}, by="ana")
    assert decode_signal(encode_signal(name, asdict(body)), "ana") == (name, body)

import shutil
import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto

from jitney_core import wire
from tests.support.servers.programs import buf_program
from tests.upstream.base_envelope import BASE_FIELDS, BASE_SIGNALS
from tests.upstream.rig import ROOT

SCHEMAS = ROOT / "proto"


def type_of(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return f"map<{', '.join(map(type_of, field.message_type.fields))}>"
    named = field.message_type or field.enum_type
    name = named.name if named else FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return f"repeated {name}" if field.is_repeated else name


def declaration_of(field):
    oneof = f"{field.containing_oneof.name}: " if field.containing_oneof else ""
    return f"{oneof}{type_of(field)} {field.name} = {field.number}"


def breaking_changes(schemas):
    command = [buf_program(), "breaking", schemas, "--against", SCHEMAS / "baseline.binpb"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == (100 if run.stdout else 0), run.stderr
    return run.stdout


def test_the_base_fields_are_as_upstream_compiled_them():
    for name, expected in BASE_FIELDS.items():
        message = getattr(wire, name)
        assert [declaration_of(field) for field in message.DESCRIPTOR.fields if field.number < 10] == expected
    assert wire.ControlSignal.SignalType.items()[:3] == list(BASE_SIGNALS.items())


def test_the_schemas_break_nothing_in_the_baseline():
    assert breaking_changes(SCHEMAS) == ""


@pytest.mark.parametrize(
    ("replacement", "breaks"),
    [
        ("", True),
        ("string client = 11;", True),
        ("string user = 99;", True),
        ("bytes user = 11;", True),
        ("string user = 11; string nickname = 99;", False),
    ],
)
def test_a_field_can_be_added_but_not_removed_or_changed(tmp_path, replacement, breaks):
    envelope = shutil.copytree(SCHEMAS, tmp_path / "proto") / "jitney/v1/envelope.proto"
    envelope.write_text(envelope.read_text().replace("string user = 11;", replacement))
    assert bool(breaking_changes(tmp_path / "proto")) is breaks

"""The names, numbers and types that upstream systems have compiled. Unlike the baseline, they can never change."""

BASE_FIELDS = {
    "AgentMessage": [
        "string task_id = 1",
        "string sender_id = 2",
        "int32 priority = 3",
        "content: TaskRequest task_request = 4",
        "content: TaskResult task_result = 5",
        "content: ControlSignal control = 6",
    ],
    "TaskRequest": ["string task_description = 1", "map<string, string> parameters = 2", "int32 timeout_sec = 3"],
    "TaskResult": ["bool success = 1", "bytes result_data = 2", "string error_message = 3"],
    "ControlSignal": ["SignalType type = 1", "_new_priority: int32 new_priority = 2"],
}
"""A prefix names the field's oneof. Protobuf gives each optional field a oneof that starts with an underscore."""

BASE_SIGNALS = {"CANCEL": 0, "PRIORITY_CHANGE": 1, "STATUS_QUERY": 2}


def base_schema():
    """A schema with only those fields, which owes nothing to the files in proto/."""
    signals = "".join(f"{name} = {number};" for name, number in BASE_SIGNALS.items())
    messages = (f"message {name} {{ {_body(fields)} }}" for name, fields in BASE_FIELDS.items())
    return "\n".join(['syntax = "proto3";', "package upstream;", f"enum SignalType {{ {signals} }}", *messages])


def _body(fields):
    groups = {}
    for oneof, _, declaration in (field.rpartition(": ") for field in fields):
        groups[oneof] = f"{groups.get(oneof, '')}{declaration}; "
    plain = groups.pop("", "")
    return plain + "".join(
        f"optional {declared}" if oneof.startswith("_") else f"oneof {oneof} {{ {declared}}} "
        for oneof, declared in groups.items()
    )

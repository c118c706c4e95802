from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Address(_message.Message):
    __slots__ = ("id", "partition")
    ID_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    id: str
    partition: int
    def __init__(self, id: _Optional[str] = ..., partition: _Optional[int] = ...) -> None: ...

class Parcel(_message.Message):
    __slots__ = ("blob",)
    BLOB_FIELD_NUMBER: _ClassVar[int]
    blob: str
    def __init__(self, blob: _Optional[str] = ...) -> None: ...

class Presence(_message.Message):
    __slots__ = ("address", "role", "app", "version", "manifest_hash", "manifest", "lease_seconds", "condition", "agents", "held", "load", "partitions", "started_at", "sent_at", "pool", "monotonic", "waits", "lifeline")
    class Condition(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        READY: _ClassVar[Presence.Condition]
        DRAINING: _ClassVar[Presence.Condition]
        STALLED: _ClassVar[Presence.Condition]
        GONE: _ClassVar[Presence.Condition]
        CUT_OFF: _ClassVar[Presence.Condition]
    READY: Presence.Condition
    DRAINING: Presence.Condition
    STALLED: Presence.Condition
    GONE: Presence.Condition
    CUT_OFF: Presence.Condition
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    APP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_HASH_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    PARTITIONS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    SENT_AT_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    MONOTONIC_FIELD_NUMBER: _ClassVar[int]
    WAITS_FIELD_NUMBER: _ClassVar[int]
    LIFELINE_FIELD_NUMBER: _ClassVar[int]
    address: Address
    role: str
    app: str
    version: str
    manifest_hash: str
    manifest: bytes
    lease_seconds: float
    condition: Presence.Condition
    agents: _containers.RepeatedCompositeFieldContainer[AgentLoad]
    held: _containers.RepeatedScalarFieldContainer[int]
    load: int
    partitions: _containers.RepeatedScalarFieldContainer[int]
    started_at: float
    sent_at: float
    pool: str
    monotonic: float
    waits: _containers.RepeatedCompositeFieldContainer[CallWait]
    lifeline: Lifeline
    def __init__(self, address: _Optional[_Union[Address, _Mapping]] = ..., role: _Optional[str] = ..., app: _Optional[str] = ..., version: _Optional[str] = ..., manifest_hash: _Optional[str] = ..., manifest: _Optional[bytes] = ..., lease_seconds: _Optional[float] = ..., condition: _Optional[_Union[Presence.Condition, str]] = ..., agents: _Optional[_Iterable[_Union[AgentLoad, _Mapping]]] = ..., held: _Optional[_Iterable[int]] = ..., load: _Optional[int] = ..., partitions: _Optional[_Iterable[int]] = ..., started_at: _Optional[float] = ..., sent_at: _Optional[float] = ..., pool: _Optional[str] = ..., monotonic: _Optional[float] = ..., waits: _Optional[_Iterable[_Union[CallWait, _Mapping]]] = ..., lifeline: _Optional[_Union[Lifeline, _Mapping]] = ...) -> None: ...

class Lifeline(_message.Message):
    __slots__ = ("machine", "host", "port", "token")
    MACHINE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    machine: str
    host: str
    port: int
    token: str
    def __init__(self, machine: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., token: _Optional[str] = ...) -> None: ...

class CallWait(_message.Message):
    __slots__ = ("wait", "attempts")
    WAIT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    wait: bytes
    attempts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, wait: _Optional[bytes] = ..., attempts: _Optional[_Iterable[int]] = ...) -> None: ...

class AgentLoad(_message.Message):
    __slots__ = ("name", "skills", "capacity", "steps", "lingering", "queued", "all_steps")
    class SkillsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class StepsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    LINGERING_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    ALL_STEPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    skills: _containers.ScalarMap[str, float]
    capacity: int
    steps: _containers.ScalarMap[int, int]
    lingering: int
    queued: _containers.RepeatedScalarFieldContainer[int]
    all_steps: int
    def __init__(self, name: _Optional[str] = ..., skills: _Optional[_Mapping[str, float]] = ..., capacity: _Optional[int] = ..., steps: _Optional[_Mapping[int, int]] = ..., lingering: _Optional[int] = ..., queued: _Optional[_Iterable[int]] = ..., all_steps: _Optional[int] = ...) -> None: ...

class ManifestWanted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Subscription(_message.Message):
    __slots__ = ("topic", "task_ids")
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    topic: str
    task_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, topic: _Optional[str] = ..., task_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class TaskInfo(_message.Message):
    __slots__ = ("text", "tenant", "user", "conversation", "labels", "traceparent", "traced", "discreet", "degraded", "shadow", "earlier_tasks", "files")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    TRACED_FIELD_NUMBER: _ClassVar[int]
    DISCREET_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    SHADOW_FIELD_NUMBER: _ClassVar[int]
    EARLIER_TASKS_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    text: str
    tenant: str
    user: str
    conversation: str
    labels: _containers.ScalarMap[str, str]
    traceparent: str
    traced: bool
    discreet: bool
    degraded: _containers.RepeatedScalarFieldContainer[int]
    shadow: bool
    earlier_tasks: _containers.RepeatedScalarFieldContainer[str]
    files: bytes
    def __init__(self, text: _Optional[str] = ..., tenant: _Optional[str] = ..., user: _Optional[str] = ..., conversation: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., traceparent: _Optional[str] = ..., traced: _Optional[bool] = ..., discreet: _Optional[bool] = ..., degraded: _Optional[_Iterable[int]] = ..., shadow: _Optional[bool] = ..., earlier_tasks: _Optional[_Iterable[str]] = ..., files: _Optional[bytes] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ("step", "attempt", "agent", "input", "task", "checkpoints", "writes", "suspect", "undone", "handed_over")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    UNDONE_FIELD_NUMBER: _ClassVar[int]
    HANDED_OVER_FIELD_NUMBER: _ClassVar[int]
    step: str
    attempt: int
    agent: str
    input: bytes
    task: TaskInfo
    checkpoints: bytes
    writes: _containers.RepeatedScalarFieldContainer[str]
    suspect: bool
    undone: _containers.RepeatedScalarFieldContainer[str]
    handed_over: str
    def __init__(self, step: _Optional[str] = ..., attempt: _Optional[int] = ..., agent: _Optional[str] = ..., input: _Optional[bytes] = ..., task: _Optional[_Union[TaskInfo, _Mapping]] = ..., checkpoints: _Optional[bytes] = ..., writes: _Optional[_Iterable[str]] = ..., suspect: _Optional[bool] = ..., undone: _Optional[_Iterable[str]] = ..., handed_over: _Optional[str] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ("step", "attempt", "interrupt_writes")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_WRITES_FIELD_NUMBER: _ClassVar[int]
    step: str
    attempt: int
    interrupt_writes: bool
    def __init__(self, step: _Optional[str] = ..., attempt: _Optional[int] = ..., interrupt_writes: _Optional[bool] = ...) -> None: ...

class Recall(_message.Message):
    __slots__ = ("step", "attempt")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    step: str
    attempt: int
    def __init__(self, step: _Optional[str] = ..., attempt: _Optional[int] = ...) -> None: ...

class Reorder(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Report(_message.Message):
    __slots__ = ("step", "attempt", "queued", "started", "checkpoint", "gate_request", "succeeded", "expanded", "failed", "handed_back", "doubt", "note", "reflection", "settled", "key_message", "handed_off", "idle", "missed_writes")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    GATE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    EXPANDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    HANDED_BACK_FIELD_NUMBER: _ClassVar[int]
    DOUBT_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    REFLECTION_FIELD_NUMBER: _ClassVar[int]
    SETTLED_FIELD_NUMBER: _ClassVar[int]
    KEY_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    HANDED_OFF_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    MISSED_WRITES_FIELD_NUMBER: _ClassVar[int]
    step: str
    attempt: int
    queued: bool
    started: bool
    checkpoint: bytes
    gate_request: bytes
    succeeded: bytes
    expanded: bytes
    failed: bytes
    handed_back: str
    doubt: bytes
    note: bytes
    reflection: bytes
    settled: bytes
    key_message: bytes
    handed_off: bytes
    idle: bool
    missed_writes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, step: _Optional[str] = ..., attempt: _Optional[int] = ..., queued: _Optional[bool] = ..., started: _Optional[bool] = ..., checkpoint: _Optional[bytes] = ..., gate_request: _Optional[bytes] = ..., succeeded: _Optional[bytes] = ..., expanded: _Optional[bytes] = ..., failed: _Optional[bytes] = ..., handed_back: _Optional[str] = ..., doubt: _Optional[bytes] = ..., note: _Optional[bytes] = ..., reflection: _Optional[bytes] = ..., settled: _Optional[bytes] = ..., key_message: _Optional[bytes] = ..., handed_off: _Optional[bytes] = ..., idle: _Optional[bool] = ..., missed_writes: _Optional[_Iterable[str]] = ...) -> None: ...

class GateAnswer(_message.Message):
    __slots__ = ("step", "attempt", "request_id", "ruling")
    STEP_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RULING_FIELD_NUMBER: _ClassVar[int]
    step: str
    attempt: int
    request_id: str
    ruling: bytes
    def __init__(self, step: _Optional[str] = ..., attempt: _Optional[int] = ..., request_id: _Optional[str] = ..., ruling: _Optional[bytes] = ...) -> None: ...

class ServiceRequest(_message.Message):
    __slots__ = ("id", "reply_to", "operation", "caller", "body")
    ID_FIELD_NUMBER: _ClassVar[int]
    REPLY_TO_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    id: str
    reply_to: Address
    operation: str
    caller: bytes
    body: bytes
    def __init__(self, id: _Optional[str] = ..., reply_to: _Optional[_Union[Address, _Mapping]] = ..., operation: _Optional[str] = ..., caller: _Optional[bytes] = ..., body: _Optional[bytes] = ...) -> None: ...

class ServiceReply(_message.Message):
    __slots__ = ("id", "body", "error_code", "error_message")
    ID_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    ERROR_CODE_FIELD_NUMBER: _ClassVar[int]
    ERROR_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    id: str
    body: bytes
    error_code: str
    error_message: str
    def __init__(self, id: _Optional[str] = ..., body: _Optional[bytes] = ..., error_code: _Optional[str] = ..., error_message: _Optional[str] = ...) -> None: ...

class ServiceCancel(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

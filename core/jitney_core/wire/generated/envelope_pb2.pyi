from jitney_core.wire.generated import crew_pb2 as _crew_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AgentMessage(_message.Message):
    __slots__ = ("task_id", "sender_id", "priority", "task_request", "task_result", "control", "events", "signal_answer", "dead_letter", "review_answer", "parcel", "presence", "manifest_wanted", "assignment", "stop", "reorder", "report", "gate_answer", "service_request", "service_reply", "service_cancel", "recall", "subscription", "subscriptions_lost", "message_id", "schema_version", "forwarded_from", "reply_to", "key_place", "sent_at", "may_be_secret")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    SENDER_ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    TASK_REQUEST_FIELD_NUMBER: _ClassVar[int]
    TASK_RESULT_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_ANSWER_FIELD_NUMBER: _ClassVar[int]
    DEAD_LETTER_FIELD_NUMBER: _ClassVar[int]
    REVIEW_ANSWER_FIELD_NUMBER: _ClassVar[int]
    PARCEL_FIELD_NUMBER: _ClassVar[int]
    PRESENCE_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_WANTED_FIELD_NUMBER: _ClassVar[int]
    ASSIGNMENT_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    REORDER_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    GATE_ANSWER_FIELD_NUMBER: _ClassVar[int]
    SERVICE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    SERVICE_REPLY_FIELD_NUMBER: _ClassVar[int]
    SERVICE_CANCEL_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTION_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTIONS_LOST_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_ID_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_VERSION_FIELD_NUMBER: _ClassVar[int]
    FORWARDED_FROM_FIELD_NUMBER: _ClassVar[int]
    REPLY_TO_FIELD_NUMBER: _ClassVar[int]
    KEY_PLACE_FIELD_NUMBER: _ClassVar[int]
    SENT_AT_FIELD_NUMBER: _ClassVar[int]
    MAY_BE_SECRET_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    sender_id: str
    priority: int
    task_request: TaskRequest
    task_result: TaskResult
    control: ControlSignal
    events: Events
    signal_answer: SignalAnswer
    dead_letter: DeadLetter
    review_answer: ReviewAnswer
    parcel: _crew_pb2.Parcel
    presence: _crew_pb2.Presence
    manifest_wanted: _crew_pb2.ManifestWanted
    assignment: _crew_pb2.Assignment
    stop: _crew_pb2.Stop
    reorder: _crew_pb2.Reorder
    report: _crew_pb2.Report
    gate_answer: _crew_pb2.GateAnswer
    service_request: _crew_pb2.ServiceRequest
    service_reply: _crew_pb2.ServiceReply
    service_cancel: _crew_pb2.ServiceCancel
    recall: _crew_pb2.Recall
    subscription: _crew_pb2.Subscription
    subscriptions_lost: int
    message_id: str
    schema_version: int
    forwarded_from: Origin
    reply_to: _crew_pb2.Address
    key_place: int
    sent_at: float
    may_be_secret: bool
    def __init__(self, task_id: _Optional[str] = ..., sender_id: _Optional[str] = ..., priority: _Optional[int] = ..., task_request: _Optional[_Union[TaskRequest, _Mapping]] = ..., task_result: _Optional[_Union[TaskResult, _Mapping]] = ..., control: _Optional[_Union[ControlSignal, _Mapping]] = ..., events: _Optional[_Union[Events, _Mapping]] = ..., signal_answer: _Optional[_Union[SignalAnswer, _Mapping]] = ..., dead_letter: _Optional[_Union[DeadLetter, _Mapping]] = ..., review_answer: _Optional[_Union[ReviewAnswer, _Mapping]] = ..., parcel: _Optional[_Union[_crew_pb2.Parcel, _Mapping]] = ..., presence: _Optional[_Union[_crew_pb2.Presence, _Mapping]] = ..., manifest_wanted: _Optional[_Union[_crew_pb2.ManifestWanted, _Mapping]] = ..., assignment: _Optional[_Union[_crew_pb2.Assignment, _Mapping]] = ..., stop: _Optional[_Union[_crew_pb2.Stop, _Mapping]] = ..., reorder: _Optional[_Union[_crew_pb2.Reorder, _Mapping]] = ..., report: _Optional[_Union[_crew_pb2.Report, _Mapping]] = ..., gate_answer: _Optional[_Union[_crew_pb2.GateAnswer, _Mapping]] = ..., service_request: _Optional[_Union[_crew_pb2.ServiceRequest, _Mapping]] = ..., service_reply: _Optional[_Union[_crew_pb2.ServiceReply, _Mapping]] = ..., service_cancel: _Optional[_Union[_crew_pb2.ServiceCancel, _Mapping]] = ..., recall: _Optional[_Union[_crew_pb2.Recall, _Mapping]] = ..., subscription: _Optional[_Union[_crew_pb2.Subscription, _Mapping]] = ..., subscriptions_lost: _Optional[int] = ..., message_id: _Optional[str] = ..., schema_version: _Optional[int] = ..., forwarded_from: _Optional[_Union[Origin, _Mapping]] = ..., reply_to: _Optional[_Union[_crew_pb2.Address, _Mapping]] = ..., key_place: _Optional[int] = ..., sent_at: _Optional[float] = ..., may_be_secret: _Optional[bool] = ...) -> None: ...

class TaskRequest(_message.Message):
    __slots__ = ("task_description", "parameters", "timeout_sec", "tenant", "user", "conversation", "labels", "playbook", "skills", "plan", "typed_parameters", "deadline_seconds", "budget", "traceparent", "retry_of", "zone", "confirmed", "key", "on_busy", "start_at", "replan", "beside", "files", "in_reply_to")
    class ParametersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TASK_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SEC_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    PLAYBOOK_FIELD_NUMBER: _ClassVar[int]
    SKILLS_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    TYPED_PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    RETRY_OF_FIELD_NUMBER: _ClassVar[int]
    ZONE_FIELD_NUMBER: _ClassVar[int]
    CONFIRMED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ON_BUSY_FIELD_NUMBER: _ClassVar[int]
    START_AT_FIELD_NUMBER: _ClassVar[int]
    REPLAN_FIELD_NUMBER: _ClassVar[int]
    BESIDE_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    IN_REPLY_TO_FIELD_NUMBER: _ClassVar[int]
    task_description: str
    parameters: _containers.ScalarMap[str, str]
    timeout_sec: int
    tenant: str
    user: str
    conversation: str
    labels: _containers.ScalarMap[str, str]
    playbook: str
    skills: str
    plan: bytes
    typed_parameters: bytes
    deadline_seconds: float
    budget: bytes
    traceparent: str
    retry_of: str
    zone: str
    confirmed: bool
    key: str
    on_busy: str
    start_at: float
    replan: bool
    beside: bytes
    files: bytes
    in_reply_to: str
    def __init__(self, task_description: _Optional[str] = ..., parameters: _Optional[_Mapping[str, str]] = ..., timeout_sec: _Optional[int] = ..., tenant: _Optional[str] = ..., user: _Optional[str] = ..., conversation: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., playbook: _Optional[str] = ..., skills: _Optional[str] = ..., plan: _Optional[bytes] = ..., typed_parameters: _Optional[bytes] = ..., deadline_seconds: _Optional[float] = ..., budget: _Optional[bytes] = ..., traceparent: _Optional[str] = ..., retry_of: _Optional[str] = ..., zone: _Optional[str] = ..., confirmed: _Optional[bool] = ..., key: _Optional[str] = ..., on_busy: _Optional[str] = ..., start_at: _Optional[float] = ..., replan: _Optional[bool] = ..., beside: _Optional[bytes] = ..., files: _Optional[bytes] = ..., in_reply_to: _Optional[str] = ...) -> None: ...

class TaskResult(_message.Message):
    __slots__ = ("success", "result_data", "error_message", "state", "error_code", "step", "partial", "journal_head", "tenant", "fingerprint", "degraded")
    SUCCESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_DATA_FIELD_NUMBER: _ClassVar[int]
    ERROR_MESSAGE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    ERROR_CODE_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    JOURNAL_HEAD_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    success: bool
    result_data: bytes
    error_message: str
    state: str
    error_code: str
    step: str
    partial: bytes
    journal_head: bytes
    tenant: str
    fingerprint: str
    degraded: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, success: _Optional[bool] = ..., result_data: _Optional[bytes] = ..., error_message: _Optional[str] = ..., state: _Optional[str] = ..., error_code: _Optional[str] = ..., step: _Optional[str] = ..., partial: _Optional[bytes] = ..., journal_head: _Optional[bytes] = ..., tenant: _Optional[str] = ..., fingerprint: _Optional[str] = ..., degraded: _Optional[_Iterable[str]] = ...) -> None: ...

class ControlSignal(_message.Message):
    __slots__ = ("type", "new_priority", "reason", "selector", "score", "name", "value", "id", "tenant", "schedule", "undo")
    class SignalType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CANCEL: _ClassVar[ControlSignal.SignalType]
        PRIORITY_CHANGE: _ClassVar[ControlSignal.SignalType]
        STATUS_QUERY: _ClassVar[ControlSignal.SignalType]
        PAUSE: _ClassVar[ControlSignal.SignalType]
        RESUME: _ClassVar[ControlSignal.SignalType]
        FEEDBACK: _ClassVar[ControlSignal.SignalType]
        SEND: _ClassVar[ControlSignal.SignalType]
        ERASE: _ClassVar[ControlSignal.SignalType]
    CANCEL: ControlSignal.SignalType
    PRIORITY_CHANGE: ControlSignal.SignalType
    STATUS_QUERY: ControlSignal.SignalType
    PAUSE: ControlSignal.SignalType
    RESUME: ControlSignal.SignalType
    FEEDBACK: ControlSignal.SignalType
    SEND: ControlSignal.SignalType
    ERASE: ControlSignal.SignalType
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NEW_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    UNDO_FIELD_NUMBER: _ClassVar[int]
    type: ControlSignal.SignalType
    new_priority: int
    reason: str
    selector: Selector
    score: float
    name: str
    value: bytes
    id: str
    tenant: str
    schedule: str
    undo: bool
    def __init__(self, type: _Optional[_Union[ControlSignal.SignalType, str]] = ..., new_priority: _Optional[int] = ..., reason: _Optional[str] = ..., selector: _Optional[_Union[Selector, _Mapping]] = ..., score: _Optional[float] = ..., name: _Optional[str] = ..., value: _Optional[bytes] = ..., id: _Optional[str] = ..., tenant: _Optional[str] = ..., schedule: _Optional[str] = ..., undo: _Optional[bool] = ...) -> None: ...

class Selector(_message.Message):
    __slots__ = ("tenant", "playbook", "labels", "before")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class BeforeEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: int
        def __init__(self, key: _Optional[int] = ..., value: _Optional[int] = ...) -> None: ...
    TENANT_FIELD_NUMBER: _ClassVar[int]
    PLAYBOOK_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    tenant: str
    playbook: str
    labels: _containers.ScalarMap[str, str]
    before: _containers.ScalarMap[int, int]
    def __init__(self, tenant: _Optional[str] = ..., playbook: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., before: _Optional[_Mapping[int, int]] = ...) -> None: ...

class Events(_message.Message):
    __slots__ = ("events", "seed")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    seed: bytes
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., seed: _Optional[bytes] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("number", "at", "kind", "payload", "salt", "digest", "hash", "redacted", "secrets", "redacted_salt", "redacted_digest")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    REDACTED_FIELD_NUMBER: _ClassVar[int]
    SECRETS_FIELD_NUMBER: _ClassVar[int]
    REDACTED_SALT_FIELD_NUMBER: _ClassVar[int]
    REDACTED_DIGEST_FIELD_NUMBER: _ClassVar[int]
    number: int
    at: float
    kind: str
    payload: bytes
    salt: bytes
    digest: bytes
    hash: bytes
    redacted: bytes
    secrets: _containers.RepeatedScalarFieldContainer[str]
    redacted_salt: bytes
    redacted_digest: bytes
    def __init__(self, number: _Optional[int] = ..., at: _Optional[float] = ..., kind: _Optional[str] = ..., payload: _Optional[bytes] = ..., salt: _Optional[bytes] = ..., digest: _Optional[bytes] = ..., hash: _Optional[bytes] = ..., redacted: _Optional[bytes] = ..., secrets: _Optional[_Iterable[str]] = ..., redacted_salt: _Optional[bytes] = ..., redacted_digest: _Optional[bytes] = ...) -> None: ...

class SignalAnswer(_message.Message):
    __slots__ = ("signal_id", "outcome", "status", "reason", "matched", "partition")
    SIGNAL_ID_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    signal_id: str
    outcome: str
    status: bytes
    reason: str
    matched: int
    partition: int
    def __init__(self, signal_id: _Optional[str] = ..., outcome: _Optional[str] = ..., status: _Optional[bytes] = ..., reason: _Optional[str] = ..., matched: _Optional[int] = ..., partition: _Optional[int] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("topic", "partition", "offset")
    TOPIC_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    topic: str
    partition: int
    offset: int
    def __init__(self, topic: _Optional[str] = ..., partition: _Optional[int] = ..., offset: _Optional[int] = ...) -> None: ...

class DeadLetter(_message.Message):
    __slots__ = ("origin", "code", "reason", "key", "value", "cut", "at")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CUT_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    origin: Origin
    code: str
    reason: str
    key: bytes
    value: bytes
    cut: bool
    at: float
    def __init__(self, origin: _Optional[_Union[Origin, _Mapping]] = ..., code: _Optional[str] = ..., reason: _Optional[str] = ..., key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., cut: _Optional[bool] = ..., at: _Optional[float] = ...) -> None: ...

class ReviewAnswer(_message.Message):
    __slots__ = ("review_id", "verdict", "value", "by", "comment")
    REVIEW_ID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    review_id: str
    verdict: str
    value: bytes
    by: str
    comment: str
    def __init__(self, review_id: _Optional[str] = ..., verdict: _Optional[str] = ..., value: _Optional[bytes] = ..., by: _Optional[str] = ..., comment: _Optional[str] = ...) -> None: ...

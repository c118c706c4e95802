"""W3C trace context. Span ids are derived, not drawn, so that any process can name a span that another will export."""

from hashlib import blake2b
from typing import NamedTuple

from jitney_core.process import logs


class SpanContext(NamedTuple):
    trace_id: str
    span_id: str
    sampled: bool = True

    @staticmethod
    def parse(traceparent: str) -> "SpanContext | None":
        if not logs.trace_id(traceparent):
            return None
        _, trace_id, span_id, flags, *_ = traceparent.strip().lower().split("-")
        return SpanContext(trace_id, span_id, bool(int(flags, 16) & 1)) if int(span_id, 16) else None

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.sampled:02x}"

    def child(self, *names: object) -> "SpanContext":
        return self._replace(span_id=_digest(8, self.trace_id, self.span_id, *names))


def task_context(task_id: str, admitted_at: float, traceparent: str, sample: float = 1.0) -> SpanContext:
    """The task's own span: in its producer's trace, and sampled as that is, or else in a new one."""
    if (parent := SpanContext.parse(traceparent)) is None:
        trace_id = _digest(16, task_id, admitted_at)
        parent = SpanContext(trace_id, "", int(trace_id[-8:], 16) < sample * 2**32)
    return parent.child(task_id, admitted_at)


def call_traceparent(attempt_traceparent: str, call_id: str) -> str:
    attempt = SpanContext.parse(attempt_traceparent)
    return attempt.child(call_id).traceparent if attempt else ""


def _digest(size: int, *parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=size).hexdigest()

"""Spans go to an OTLP/HTTP receiver from the SDK's own thread, which batches, retries and drops what it cannot keep."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from jitney_core.process.tracing import SpanContext
from jitney_core.settings import Settings
from jitney_supervisor.shell.telemetry.spans import Span

_PATH = "/v1/traces"
_SCOPE = InstrumentationScope("jitney")


class Exporter:
    def __init__(self, url: str, settings: Settings) -> None:
        headers = {name: value.get_secret_value() for name, value in settings.telemetry.otlp_headers.items()}
        sender = OTLPSpanExporter(url.rstrip("/").removesuffix(_PATH) + _PATH, headers=headers, timeout=5)
        self._batches = BatchSpanProcessor(sender, max_queue_size=50_000, schedule_delay_millis=1_000)
        self._resource = Resource.create({"service.name": "jitney", "service.namespace": settings.namespace})

    def export(self, span: Span) -> None:
        self._batches.on_end(
            ReadableSpan(
                span.name,
                _context_of(span.context),
                _context_of(span.parent) if span.parent else None,
                self._resource,
                span.attributes | ({"error.type": span.error} if span.error else {}),
                kind=trace.SpanKind[span.kind],
                status=trace.Status(trace.StatusCode.ERROR if span.error else trace.StatusCode.UNSET),
                start_time=int(span.start * 1e9),
                end_time=int(span.end * 1e9),
                instrumentation_scope=_SCOPE,
            )
        )

    def close(self) -> None:
        """It blocks while the last spans are sent."""
        self._batches.shutdown()  # type: ignore[no-untyped-call]


def _context_of(context: SpanContext) -> trace.SpanContext:
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(int(context.trace_id, 16), int(context.span_id, 16), False, flags)

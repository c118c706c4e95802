"""An OTLP/HTTP receiver on loopback, which decodes with OpenTelemetry's own protobuf package."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@contextmanager
def otlp_receiver():
    """Yields its URL, the spans so far by id, and the headers of each request."""
    spans, headers = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert (self.path, self.headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            headers.append(self.headers)
            for resource in request.resource_spans:
                spans.update((span.span_id.hex(), span) for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", spans, headers
        finally:
            server.shutdown()


def attributes_of(span):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes}

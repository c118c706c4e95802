"""An OpenAI-compatible embedding server on loopback, which runs the real model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jitney_core.settings.models import EmbeddingSettings
from jitney_core.text.embedding import load_embedder


class EmbeddingServer(ThreadingHTTPServer):
    """It gives the first `dimensions` of each vector, or `answer` (a status and a body) if that is set."""

    def __init__(self, dimensions=128):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.settings = {"url": f"http://127.0.0.1:{self.server_port}/v1", "model": "mini", "api_key": "key"}
        self.dimensions = dimensions
        self.answer = None
        self.embedded = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply_to(self, path, authorization, request):
        if (path, authorization) != ("/v1/embeddings", "Bearer key"):
            return 401, {"error": "wrong path or key"}
        if self.answer:
            return self.answer
        self.embedded += request["input"]
        vectors = load_embedder(EmbeddingSettings()).embed(request["input"])[:, : self.dimensions]
        rows = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors.tolist())]
        return 200, {"model": request["model"], "data": rows[::-1]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.reply_to(self.path, self.headers["Authorization"], request)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass

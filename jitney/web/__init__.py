"""The `web` role: the HTTP API, and the console that it serves. It needs the `web` extra."""

"""The transport of a client that has the bus and the store at hand."""

from jitney.client.direct.transport import DirectTransport, open_back_ends

__all__ = ["DirectTransport", "open_back_ends"]

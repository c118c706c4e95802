"""Adapters that make the agents of other frameworks durable. Each is an extra, and uses only the public `Context`."""

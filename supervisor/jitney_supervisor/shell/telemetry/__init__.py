"""Logs, metrics and traces, made from decisions once they are committed."""

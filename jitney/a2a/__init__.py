"""Calling agents that speak A2A, and what that shares with serving it. It needs the `a2a` extra."""

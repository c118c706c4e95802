"""Requests and replies between roles, over the `inbox` topic."""

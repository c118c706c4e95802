"""Jitney runs a crew of agents on a message bus."""

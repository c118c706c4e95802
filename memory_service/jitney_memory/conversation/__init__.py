"""Conversation memory: what the earlier tasks of a conversation said, kept small enough for a prompt."""

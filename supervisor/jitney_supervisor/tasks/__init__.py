"""A task as the fold of its events."""

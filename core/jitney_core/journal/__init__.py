"""A task's journal: its events, their hash chain, and where they are kept."""

"""How processes find and address each other: an inbox each, and a heartbeat."""

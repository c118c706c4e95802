"""Long-term memory in the store: its tables, and the rules for writing them."""

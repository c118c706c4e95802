"""Long-term memory: its records in the store, and the replica that keeps indexes level with them."""

"""What keeps a tool and its callers from harming each other. All instances share it through the store."""

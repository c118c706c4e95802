"""Which step runs next, and where."""

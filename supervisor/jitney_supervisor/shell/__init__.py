"""The thin loop around the core: read, decide, commit, publish."""

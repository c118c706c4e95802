"""Whether memory can be trusted: which cited sources are real, and which memories corroborate one another."""

"""What a caller gets in place of a fresh, whole result."""

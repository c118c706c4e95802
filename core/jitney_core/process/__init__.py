"""What every process needs for itself: the clock, background work, logs, metrics and trace context."""

"""The one place that knows how tasks are kept in the store."""

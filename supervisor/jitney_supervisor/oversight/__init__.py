"""What operators and auditors get from a supervisor: a sealed record, traces, metrics, and degradation."""

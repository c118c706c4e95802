"""The supervisor: it plans tasks, assigns their steps and keeps their journals."""

"""The tool service: it checks and runs tool calls."""

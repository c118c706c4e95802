"""One call to one tool: its arguments repaired and checked, and one run of the tool's code."""

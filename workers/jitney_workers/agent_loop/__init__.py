"""Model agents: a loop of thought, action and outcome, kept within its limits."""

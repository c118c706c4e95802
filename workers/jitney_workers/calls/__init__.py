"""The calls that a step makes: one mechanism that records, replays and gates them, and a module for each kind."""

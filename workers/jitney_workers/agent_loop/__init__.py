"""The agent loop: a model agent thinks, calls tools and reads their outcomes, until it answers or meets a limit."""

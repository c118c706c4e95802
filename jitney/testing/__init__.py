"""Help for testing an app."""

"""Which tools there are, in every app, and which of them fit a request."""

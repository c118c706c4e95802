"""Where tools come from. Each source offers `Tool`s to the catalogue, and the service knows no more of it."""

"""One request to one model, through pydantic-ai. These modules take seconds to import, and need the `models` extra."""

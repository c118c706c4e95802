"""Planning by a model. The agent's side runs as ordinary steps; the supervisor's side only reads their values."""

"""Real processes and servers, killed and frozen at random under load. `make chaos` is the full run."""

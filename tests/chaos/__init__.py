"""Real processes and servers, killed, frozen and cut off at random under load. `make chaos` is the full run."""

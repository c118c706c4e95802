"""Plans: how they are written, checked and filled in."""

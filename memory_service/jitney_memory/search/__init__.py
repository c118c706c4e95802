"""The indexes and the ranking. They block, and import heavy packages, so only a replica's own thread uses them."""

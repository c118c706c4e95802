"""Which tools this instance serves, their keys in the store, and what the running instances have registered."""

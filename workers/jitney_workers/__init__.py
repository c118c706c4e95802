"""The worker: it hosts agents and runs the steps assigned to them."""

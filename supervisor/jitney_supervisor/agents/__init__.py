"""The built-in planner and reflector. They run in a worker, as ordinary steps."""

"""The built-in planner. The supervisor imports only `briefs`, and a worker runs the rest."""

"""The built-in reflector. The supervisor imports only `briefs` and `report`, and a worker runs `agent`."""

"""The transport of a client that reaches a crew through its HTTP API, and the bodies that both ends agree on."""

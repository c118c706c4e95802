"""What every role shares: the wire, definitions, settings, the bus and the store."""

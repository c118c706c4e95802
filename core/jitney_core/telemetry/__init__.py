"""What every role shares of telemetry. Nothing here imports an exporter."""

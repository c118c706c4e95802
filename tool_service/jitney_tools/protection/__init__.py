"""Breakers, limits, latencies and instance leases, which all instances share through the store."""

"""Benchmarks. `make bench-NAME` runs one, and `ARGS=--help` lists its options."""

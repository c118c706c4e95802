"""Trying a change on part of the traffic, and hearing how it went."""

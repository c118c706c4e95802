"""Journals that outlive retention, and the proof that they are as they were written."""

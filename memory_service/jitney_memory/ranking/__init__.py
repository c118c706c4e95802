"""Scoring the candidates of a recall. It reads no index."""

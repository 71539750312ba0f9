"""Coordinate fields: a network from position to value."""

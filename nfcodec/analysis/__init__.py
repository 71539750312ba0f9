"""Measurements: `verify`, `compare`, `sweep` and `sensitivity`."""

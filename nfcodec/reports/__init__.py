"""Measurements and pictures."""

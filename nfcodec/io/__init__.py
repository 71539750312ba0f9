"""Byte sources (files and URLs), and outputs that appear whole."""

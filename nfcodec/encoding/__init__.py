"""The encoder: from a source and a target to a checked file."""

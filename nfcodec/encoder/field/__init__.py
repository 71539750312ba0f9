"""Plans and encodes a coordinate field."""

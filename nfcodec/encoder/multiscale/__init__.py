"""Plans and encodes the multiscale model."""

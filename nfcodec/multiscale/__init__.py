"""The multiscale model: one tile, predicted coarse to fine and corrected."""

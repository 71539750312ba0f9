"""The multiscale model: one plane of a tile, predicted coarse to fine and corrected. Spec: 7."""

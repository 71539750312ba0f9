"""Sources for the encoder, and the metadata that comes with them."""

"""`compress`, `encode` and `decompress`: they choose a source or an output, and run the codec."""

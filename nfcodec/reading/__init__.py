"""The decoder: tiles, the sampler and the reader."""

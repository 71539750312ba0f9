"""From a file to cells on any grid: the tile cache, resampling and the Reader."""

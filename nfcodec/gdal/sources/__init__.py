"""Anything that GDAL reads, as a Source."""

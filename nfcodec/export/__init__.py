"""Decoded cells as rasters that GDAL reads: files, and a virtual TIFF."""

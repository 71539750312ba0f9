"""Rasters through GDAL: in, out, and as a virtual TIFF."""

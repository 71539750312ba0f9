"""A .nfz as a TIFF that is made as GDAL reads it."""

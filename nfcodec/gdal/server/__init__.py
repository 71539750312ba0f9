"""Virtual TIFFs over HTTP, for any program that uses GDAL."""

"""rasterio, xarray and executors."""

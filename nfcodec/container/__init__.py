"""The .nfz file: sections, header and tile index. Imports neither numba nor rasterio."""

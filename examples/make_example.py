"""Cuts examples/dem.tif, the Alps and the Mediterranean, from NOAA's ETOPO5 relief (public domain).

The source is in the Debian package ferret-datasets:

python examples/make_example.py /usr/share/ferret-vis/data/etopo5.cdf
"""

import sys
from pathlib import Path

import rasterio
from affine import Affine
from scipy.io import netcdf_file

CELLS_PER_DEGREE = 12
WEST, SOUTH, EAST, NORTH = 0, 35, 30, 50

# ETOPO5's rows run north from the South Pole, and its values sit on whole multiples of 5 minutes.
with netcdf_file(sys.argv[1], mmap=False) as relief:
    rows = slice((SOUTH + 90) * CELLS_PER_DEGREE + 1, (NORTH + 90) * CELLS_PER_DEGREE + 1)
    cells = relief.variables["ROSE"][rows, WEST * CELLS_PER_DEGREE : EAST * CELLS_PER_DEGREE][::-1].astype("int16")

cell = 1 / CELLS_PER_DEGREE
place = {"crs": "EPSG:4326", "transform": Affine(cell, 0, WEST - cell / 2, 0, -cell, NORTH + cell / 2)}
shape = {"width": cells.shape[1], "height": cells.shape[0], "count": 1, "dtype": "int16"}
with rasterio.open(Path(__file__).with_name("dem.tif"), "w", compress="deflate", predictor=2, **shape, **place) as dem:
    dem.write(cells, 1)
    dem.units = ["m"]
    dem.update_tags(source="ETOPO5, NOAA National Geophysical Data Center; public domain")

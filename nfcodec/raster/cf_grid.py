"""A CRS and a transform in the terms of the CF conventions."""

from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from nfcodec.raster.crs import horizontal_part, to_pyproj

GRID_MAPPING = "spatial_ref"  # rioxarray's name for it.


def grid_mapping_attributes(crs: CRS | None, transform: Affine | None) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    if crs:
        attributes = to_pyproj(crs).to_cf()
        attributes["spatial_ref"] = attributes["crs_wkt"] = crs.to_wkt()
    if transform is not None:
        attributes["GeoTransform"] = " ".join(map(str, transform.to_gdal()))
    return attributes


def axis_attributes(crs: CRS | None) -> dict[str, dict[str, str]]:
    """For the axes Y and X."""
    described = to_pyproj(horizontal_part(crs)).cs_to_cf() if crs else []
    return {"Y": {"axis": "Y"}, "X": {"axis": "X"}} | {axis["axis"]: axis for axis in described if "axis" in axis}


def centres(transform: Affine, height: int, width: int) -> dict[str, np.ndarray]:
    """Along the axes Y and X. One axis cannot give a rotated raster's coordinates; only its transform does."""
    if transform.b or transform.d:
        return {}
    return {
        "Y": transform.f + (np.arange(height) + 0.5) * transform.e,
        "X": transform.c + (np.arange(width) + 0.5) * transform.a,
    }

"""Creates a GeoTIFF that carries a raster's metadata, and says how it holds validity."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import rasterio
from affine import Affine
from msgspec.structs import asdict, replace
from rasterio.control import GroundControlPoint
from rasterio.io import MemoryFile

from nfcodec.format.header import ControlPoint, Header, Raster
from nfcodec.format.validity import Nodata, fits
from nfcodec.gdal.many_bands import quickened
from nfcodec.gdal.metadata import write_metadata
from nfcodec.gdal.sidecar import complete_sidecar
from nfcodec.raster.crs import parse_crs

BLOCK = 512
# rasterio passes nodata as a float, which from here on is no longer one integer.
LARGEST_INTEGER_NODATA = 2**53


class Validity(NamedTuple):
    nodata: Nodata
    mask: Literal["none", "alpha", "shared", "per band"]
    per_pixel: bool = False  # Whether a pixel counts as valid in all bands if it is in any.


def block_side(cells: int, longest: int = BLOCK) -> int:
    """For a raster's side of this many cells, with little padding. TIFF wants multiples of 16."""
    return min(-(-cells // 16) * 16, longest)


def block_shape(height: int, width: int) -> tuple[int, int]:
    """A thin raster's blocks are longer, so that there are not too many of them."""
    longest = BLOCK * max(BLOCK // block_side(min(height, width)) // 4, 1)
    return block_side(height, longest), block_side(width, longest)


def interleaved(raster: Raster) -> bool:
    """Whether a block holds all bands, or one."""
    return len(raster.bands) <= 4


def _is_rgb(raster: Raster) -> bool:
    return [band.color for band in raster.bands[:3]] == ["red", "green", "blue"]


def extra_samples(raster: Raster) -> int:
    """TIFF's name for the bands beyond those of a grey or a colour picture."""
    return len(raster.bands) - (3 if _is_rgb(raster) else 1)


def predictor_for(raster: Raster) -> int:
    """TIFF's number for the differencing that suits the cells: none, integer or float."""
    return {"f": 3, "c": 1}.get(np.dtype(raster.dtype).kind, 1 if raster.bands[0].palette else 2)


def storable(dtype: np.dtype) -> np.dtype:
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(dtype.name, dtype.name))


def plan_validity(header: Header, dtype: np.dtype, computed: bool, overhangs: bool) -> Validity:
    """A GeoTIFF has one nodata value for all bands. What that cannot say goes into a mask.

    `computed` cells are not the file's own, and a grid that `overhangs` has cells outside the raster.
    """
    raster = header.raster
    floats = dtype.kind in "fc"
    nodata = raster.bands[0].nodata_value
    masks = {band.mask for band in raster.bands}
    holes = any(plane.holes for plane in header.planes[: raster.data_planes])
    declared = any(band.nodata for band in raster.bands)
    if (
        len({band.nodata for band in raster.bands}) > 1
        or not fits(nodata, dtype)
        or (not floats and abs(nodata or 0) >= LARGEST_INTEGER_NODATA)
    ):
        nodata = None
    if any(mask is not None and mask < raster.data_planes for mask in masks) and dtype == raster.dtype:
        return Validity(nodata, "alpha")
    if masks != {None}:
        # Resampling also leaves out NaN and nodata, which differ from band to band.
        differs = computed and len(raster.bands) > 1 and (declared or raster.plane_type(0).kind == "f")
        return Validity(nodata, "shared" if len(masks) == 1 and not differs else "per band")
    if nodata is not None or not (overhangs or (holes and (computed or declared))):
        return Validity(nodata, "none")
    if floats and computed and not declared:
        return Validity(np.nan, "none")
    return Validity(None, "per band" if holes and len(raster.bands) > 1 else "shared")


@cache
def _point_gcp_drift() -> float:
    """How many cells the GCPs of a PixelIsPoint raster move when this GDAL writes them and reads them again."""
    with MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, 1, "EPSG:4326", dtype="uint8", gcps=[GroundControlPoint(0, 0, 0, 0)]) as probe:
            probe.update_tags(AREA_OR_POINT="Point")
        with memory.open() as probe:
            return float(probe.gcps[0][0].row)


def _point_text(point: ControlPoint) -> str:
    return msgspec.json.encode({key: value for key, value in asdict(point).items() if value != ""}).decode()


def _as_geotiff_holds_it(raster: Raster) -> Raster:
    if raster.gcps and raster.transform:
        # A GeoTIFF has one or the other, so the points go into tags.
        points = {str(number): _point_text(point) for number, point in enumerate(raster.gcps, 1)}
        return replace(raster, tags=raster.tags | {"GCPS": points | {"CRS": raster.gcp_crs or ""}})
    if raster.gcps and raster.tags.get("", {}).get("AREA_OR_POINT", "").lower() == "point":
        drift = _point_gcp_drift()
        return replace(
            raster, gcps=[replace(point, row=point.row - drift, col=point.col - drift) for point in raster.gcps]
        )
    return raster


@contextmanager
def create(path: Any, raster: Raster, nodata: Nodata, **options: Any) -> Iterator[Any]:
    profile = {
        "tiled": "yes",
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "compress": "deflate",
        "bigtiff": "if_safer",
        "interleave": "pixel" if interleaved(raster) else "band",
        # Left to itself, GDAL takes any three bytes for RGB, and a fourth for alpha.
        "photometric": "rgb" if _is_rgb(raster) else "minisblack",
    } | options
    if raster.bands[0].palette and "photometric" not in options:
        del profile["photometric"]
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=raster.width,
        height=raster.height,
        count=len(raster.bands),
        dtype=raster.dtype,
        nodata=nodata,
        crs=parse_crs(raster.crs) if raster.crs else None,
        transform=Affine(*raster.transform) if raster.transform else None,
        **profile,
    ) as dataset:
        write_metadata(dataset, _as_geotiff_holds_it(raster))
        yield quickened(dataset)
    complete_sidecar(Path(path), raster)

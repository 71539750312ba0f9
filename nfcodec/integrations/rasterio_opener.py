"""`rasterio.open("dem.nfz", opener=nfcodec.opener)`."""

import io
import os
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from nfcodec.container.file import Container
from nfcodec.container.origins import is_nfz_name, is_url
from nfcodec.container.tiling import Box
from nfcodec.errors import NfzError
from nfcodec.export.geotiff import plan_validity, storable
from nfcodec.export.sidecar import SUFFIX, may_need_sidecar
from nfcodec.export.virtual import VirtualTiff, skeleton
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import box_axes, render

CACHE_BYTES = 2**26  # GDAL caches blocks too.


def _sidecar(name: str) -> BinaryIO:
    if not is_url(name):  # It would cost every remote file more requests.
        with closing(Container(name)) as container:
            raster = container.header.raster
        if may_need_sidecar(raster) and (
            found := skeleton(replace(raster, dtype=storable(np.dtype(raster.dtype)).name), None, False).get(SUFFIX)
        ):
            return io.BytesIO(found)
    raise FileNotFoundError(name + SUFFIX)


def opener(path: str | os.PathLike[str], mode: str = "rb") -> BinaryIO:
    """Presents a .nfz as a tiled GeoTIFF whose tiles are decoded on demand. Open one dataset for each thread."""
    name = os.fspath(path).removesuffix(SUFFIX)
    # GDAL also asks for other sidecars, and rasterio for a test file.
    if not is_nfz_name(name) or not (is_url(name) or Path(name).is_file()):
        raise FileNotFoundError(path)
    if name != os.fspath(path):
        return _sidecar(name)
    if "r" not in mode or "+" in mode:
        raise NfzError("a .nfz can only be opened for reading")
    reader = Reader(name, cache_bytes=CACHE_BYTES)
    raster, dtype = reader.tiles.raster, storable(np.dtype(reader.dtypes[0]))
    validity = plan_validity(reader.tiles.header, dtype, computed=False, overhangs=False)
    if validity.mask == "per band":
        raise NfzError(
            f"{name} has a different mask or nodata for each band, which a TIFF cannot hold; use nfcodec.open"
        )

    def fetch(bands: list[int] | None, box: Box) -> np.ndarray:
        values, valid = render(
            reader.tiles, bands or [0], *box_axes(box), threads=1, dtype=dtype, validity=bands is None
        )
        return values if valid is None else valid

    stored = replace(raster, dtype=dtype.name)
    return VirtualTiff(stored, validity.nodata, validity.mask == "shared", fetch, 0 if is_url(name) else reader.threads)  # type: ignore[return-value]

"""`rasterio.open("dem.nfz", opener=nfcodec.opener)`."""

from __future__ import annotations

import io
import os
import re
import sys
import weakref
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from msgspec.structs import replace
from rasterio.env import get_gdal_config

from nfcodec.errors import NfzError
from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box
from nfcodec.gdal.geotiff import Validity, plan_validity, storable
from nfcodec.gdal.sidecar import SUFFIX, may_need_sidecar
from nfcodec.gdal.virtual.tiff import VirtualTiff, skeleton, vrt_over
from nfcodec.names import is_nfz_name, is_url
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import box_axes, render
from nfcodec.runtime.interrupts import gdal_callback, guarding_callbacks, interruptible, postpone

CACHE_BYTES = 2**26  # GDAL caches blocks too.
CELLS_SUFFIX = ".cells.tif"  # Of the TIFF behind a VRT.
# GDAL makes a sidecar's name by changing the end of the URL, even if that end is a query.
PROBED_URL = re.compile(r"\?.*\.(ovr|msk|aux|xml|tab|wld|\w\ww|imd|rpb|rpc|pvl|txt|pass|dim|rrd)$", re.IGNORECASE)

# GDAL asks for the sidecar while the file is open. Opening that again would cost a remote file a request.
_open_readers: weakref.WeakKeyDictionary[Reader, str] = weakref.WeakKeyDictionary()


def _folder(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0]


def _is_probe(url: str) -> bool:
    names = list(_open_readers.values())
    if url in names or not PROBED_URL.search(url):
        return False
    return _folder(url) in map(_folder, names)


def _layout(reader: Reader) -> tuple[Raster, Validity]:
    dtype = storable(np.dtype(reader.dtypes[0]))
    validity = plan_validity(reader.file.header, dtype, computed=False, overhangs=False)
    if validity.mask == "per band":
        raise NfzError(
            f"{reader.name} has a different mask or nodata for each band, which a TIFF cannot hold; use nfcodec.open"
        )
    return replace(reader.file.header.decoded_raster(), dtype=dtype.name), validity


def _tiff(reader: Reader) -> VirtualTiff:
    raster, validity = _layout(reader)

    def fetch(bands: list[int] | None, box: Box) -> np.ndarray:
        values, valid = render(
            reader.tiles, bands or [0], *box_axes(box), threads=1, dtype=np.dtype(raster.dtype), validity=bands is None
        )
        return values if valid is None else valid

    read_ahead = 0 if reader.file.byte_source.remote else reader.threads
    return VirtualTiff(raster, validity.nodata, validity.mask == "shared", fetch, read_ahead)


def _gdal_reads_sidecars() -> bool:
    listing, sidecars = (get_gdal_config(key, False) for key in ("GDAL_DISABLE_READDIR_ON_OPEN", "GDAL_PAM_ENABLED"))
    return str(listing).upper() != "EMPTY_DIR" and str(sidecars).upper() not in ("NO", "OFF", "FALSE", "0")


@interruptible
def _open(path: str, mode: str) -> io.IOBase:
    name = path.removesuffix(SUFFIX).removesuffix(CELLS_SUFFIX)
    # GDAL also asks for other sidecars, and rasterio for a test file.
    exists = not _is_probe(name) if is_url(name) else Path(name).is_file()
    if not (is_nfz_name(name) and exists):
        raise FileNotFoundError("no such .nfz")
    if "r" not in mode or "+" in mode:
        raise NfzError("a .nfz can only be opened for reading")
    already_open = [reader for reader, other in list(_open_readers.items()) if other == name != path]
    reader = already_open[-1] if already_open else Reader(name, cache_bytes=CACHE_BYTES)
    _open_readers[reader] = name
    raster, validity = _layout(reader)
    if path.endswith(SUFFIX):
        if may_need_sidecar(raster) and (sidecar := skeleton(raster, None, False).get(SUFFIX)):
            return io.BytesIO(sidecar)
        raise FileNotFoundError("it needs no sidecar")
    if path == name and may_need_sidecar(raster) and not _gdal_reads_sidecars():
        cells_name = re.split(r"[/\\]", name)[-1] + CELLS_SUFFIX
        return io.BytesIO(vrt_over(cells_name, raster, validity.nodata, validity.mask == "shared"))
    return _tiff(reader)


@gdal_callback
def opener(path: str | os.PathLike[str], mode: str = "rb") -> BinaryIO:
    """Presents a .nfz as a tiled GeoTIFF whose tiles are decoded on demand.

    Use it as `rasterio.open(path, opener=nfcodec.opener)`, and open one dataset for each thread.

    Args:
        path: A path or URL that ends in .nfz.
        mode: Only reading is possible.
    """
    with guarding_callbacks():
        try:
            return cast(BinaryIO, _open(os.fspath(path), mode))
        except (KeyboardInterrupt, SystemExit) as error:
            postpone(error, sys._getframe())
            raise FileNotFoundError("interrupted") from None

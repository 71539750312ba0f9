"""`rasterio.open("dem.nfz", opener=nfcodec.opener)`."""

from __future__ import annotations

import io
import os
import re
import sys
import weakref
from pathlib import Path
from typing import Any, BinaryIO, cast

from rasterio.abc import MultiByteRangeResourceContainer
from rasterio.env import get_gdal_config

from nfcodec.errors import NfzError
from nfcodec.gdal.sidecar import SUFFIX, may_need_sidecar
from nfcodec.gdal.virtual.file import TiffFile
from nfcodec.gdal.virtual.presentation import as_geotiff, virtual_tiff
from nfcodec.gdal.virtual.skeleton import is_interleaved, skeleton, vrt_over
from nfcodec.names import is_nfz_name, is_url
from nfcodec.reader.cache import MAX_DEFAULT_CACHE_BYTES, PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.runtime.interrupts import gdal_callback, guarding_callbacks, interruptible, postpone
from nfcodec.runtime.threads import thread_count

CACHE_BYTES = 2**26  # GDAL caches blocks too.
CELLS_SUFFIX = ".cells.tif"  # Of the TIFF behind a VRT.
# GDAL makes a sidecar's name by changing the end of the URL, even if that end is a query.
PROBED_URL = re.compile(r"\?.*\.(ovr|msk|aux|xml|tab|wld|\w\ww|imd|rpb|rpc|pvl|txt|pass|dim|rrd)$", re.IGNORECASE)

# GDAL asks for the sidecar while the file is open. Opening that again would cost a remote file a request.
_open_files: weakref.WeakKeyDictionary[FileTiles, str] = weakref.WeakKeyDictionary()


def _folder(url: str) -> str:
    return url.partition("?")[0].rpartition("/")[0]


def _is_probe(url: str) -> bool:
    names = list(_open_files.values())
    if url in names or not PROBED_URL.search(url):
        return False
    return _folder(url) in map(_folder, names)


def _is_nfz(name: str) -> bool:
    """GDAL also asks for sidecars, and rasterio for a test file."""
    return is_nfz_name(name) and (not _is_probe(name) if is_url(name) else Path(name).is_file())


def _gdal_reads_sidecars() -> bool:
    listing, sidecars = (get_gdal_config(key, False) for key in ("GDAL_DISABLE_READDIR_ON_OPEN", "GDAL_PAM_ENABLED"))
    return str(listing).upper() != "EMPTY_DIR" and str(sidecars).upper() not in ("NO", "OFF", "FALSE", "0")


def _tiles_of(file: NfzFile) -> FileTiles:
    """Where GDAL goes band by band, a chain of whole bands must stay, or it would be decoded again for each."""
    raster = file.header.raster
    chain_bytes = max(map(len, file.layout.planes_of)) * raster.raw_bytes // len(raster.bands)
    needed = 0 if is_interleaved(raster) or chain_bytes > MAX_DEFAULT_CACHE_BYTES else chain_bytes
    return FileTiles(file, PlaneCache(CACHE_BYTES + needed))


@interruptible
def _open(path: str, mode: str) -> io.IOBase:
    name = path.removesuffix(SUFFIX).removesuffix(CELLS_SUFFIX)
    if not _is_nfz(name):
        raise FileNotFoundError("no such .nfz")
    if "r" not in mode or "+" in mode:
        raise NfzError("a .nfz can only be opened for reading")
    already_open = [tiles for tiles, other in list(_open_files.items()) if other == name != path]
    tiles = already_open[-1] if already_open else _tiles_of(NfzFile(name))
    _open_files[tiles] = name
    raster, validity = as_geotiff(tiles)
    if path.endswith(SUFFIX):
        if may_need_sidecar(raster) and (sidecar := skeleton(raster, validity)[1]):
            return io.BytesIO(sidecar)
        raise FileNotFoundError("it needs no sidecar")
    if path == name and may_need_sidecar(raster) and not _gdal_reads_sidecars():
        cells_name = re.split(r"[/\\]", name)[-1] + CELLS_SUFFIX
        return io.BytesIO(vrt_over(cells_name, raster, validity))
    # A remote file's prefetcher reads ahead by itself, in fewer requests.
    return TiffFile(virtual_tiff(tiles), thread_count(None), reads_ahead=not tiles.file.byte_source.remote)


class Opener(MultiByteRangeResourceContainer):
    """Presents a .nfz as a tiled GeoTIFF with overviews, whose tiles are decoded on demand.

    Use it as `rasterio.open(path, opener=nfcodec.opener)`, and open one dataset for each thread.

    Args:
        path: A path or URL that ends in .nfz.
        mode: Only reading is possible.
    """

    @gdal_callback
    def open(self, path: str | os.PathLike[str], mode: str = "rb", **options: Any) -> BinaryIO:
        with guarding_callbacks():
            try:
                return cast(BinaryIO, _open(os.fspath(path), mode))
            except (KeyboardInterrupt, SystemExit) as error:
                postpone(error, sys._getframe())
                raise FileNotFoundError("interrupted") from None

    __call__ = open

    @gdal_callback
    def isfile(self, path: str) -> bool:
        if not path.endswith(SUFFIX):
            return _is_nfz(path.removesuffix(CELLS_SUFFIX))
        try:
            return self.size(path) > 0
        except FileNotFoundError:
            return False

    @gdal_callback
    def size(self, path: str) -> int:
        with self.open(path) as file:
            return file.seek(0, io.SEEK_END)

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        """With no listing, GDAL asks for each sidecar by name."""
        raise FileNotFoundError("no such folder")

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise NfzError("a .nfz can only be opened for reading")


opener = Opener()

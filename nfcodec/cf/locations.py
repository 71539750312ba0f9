"""Tells netCDF files from other rasters, and brings remote ones here. It needs neither xarray nor netCDF4."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import rasterio.shutil

from nfcodec.errors import NfzError, explained
from nfcodec.gdal.environment import ERRORS, open_dataset, streaming
from nfcodec.io.opening import open_bytes
from nfcodec.names import display_name, is_url

SUFFIXES = (".nc", ".nc4", ".nc3", ".cdf", ".netcdf")
CLASSIC_MAGIC = (b"CDF\1", b"CDF\2", b"CDF\5")
HDF5_MAGIC = b"\x89HDF"
DOWNLOAD_BYTES = 2**24
_SUBDATASET = re.compile(r'(?i)netcdf:(?:"(?P<quoted>.+)"|(?P<bare>.+?))(?::(?P<variable>[^:"\\]+))?')


class NetcdfLocation(NamedTuple):
    location: str
    variable: str | None = None


def _is_netcdf_to_gdal(location: str) -> bool:
    with suppress(NfzError), streaming(), open_dataset(location) as dataset:
        return bool(dataset.driver == "netCDF")
    return False


def find_netcdf(source: Any) -> NetcdfLocation | None:
    """`source` is a path, a URL, one of GDAL's names for a variable, or an open rasterio dataset."""
    if not isinstance(source, str | os.PathLike):
        is_open_netcdf = getattr(source, "driver", None) == "netCDF" and not source.closed
        return find_netcdf(source.name) or NetcdfLocation(source.name) if is_open_netcdf else None
    location = os.fspath(source)
    if not os.path.exists(location) and (found := _SUBDATASET.fullmatch(location)):
        return NetcdfLocation(found["quoted"] or found["bare"], found["variable"])
    has_suffix = display_name(location).lower().endswith(SUFFIXES)
    if not os.path.isfile(location):
        return NetcdfLocation(location) if has_suffix and (is_url(location) or location.startswith("/vsi")) else None
    with explained(f"cannot read {location}"), Path(location).open("rb") as file:
        start = file.read(256)
    if start.startswith(CLASSIC_MAGIC):
        is_netcdf = b"xysize" not in start  # GMT's old grids are one long row, which GDAL knows how to fold.
    else:
        is_netcdf = start.startswith(HDF5_MAGIC) and (has_suffix or _is_netcdf_to_gdal(location))
    return NetcdfLocation(location) if is_netcdf else None


def _download(url: str, path: Path) -> None:
    with closing(open_bytes(url)) as remote, path.open("wb") as file:
        revisions = set()
        while (part := remote.read(file.tell(), DOWNLOAD_BYTES)).data:
            file.write(part.data)
            revisions.add(part.revision)
    if len(revisions) > 1:
        raise NfzError(f"{remote.name} changed while it was being read; run this again when it is complete")


@contextmanager
def local_copy(location: str) -> Iterator[Path]:
    """The netCDF library reads only local files."""
    if not (is_url(location) or location.startswith("/vsi")):
        yield Path(location)
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "source.nc")
        with explained(f"cannot read {display_name(location)}", *ERRORS, location=location):
            if re.match(r"(?i)(/vsicurl/)?https?://|(memory|file)://", location):
                _download(location.removeprefix("/vsicurl/"), path)
            else:
                with streaming():
                    rasterio.shutil.copyfiles(location, path)
        yield path

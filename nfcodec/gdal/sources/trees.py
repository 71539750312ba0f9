"""Finds the rasters in a tree of folders."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nfcodec.errors import NfzError
from nfcodec.gdal.environment import open_dataset, streaming
from nfcodec.io.folders import refuse_unreadable
from nfcodec.io.outputs import is_zarr_store

# A file with one of these is a raster, even if it is too damaged to open.
RASTER_SUFFIXES = {
    ".tif", ".tiff", ".hgt", ".asc", ".img", ".nc", ".nc4", ".grib", ".grb", ".grb2", ".grib2", ".jp2", ".dem", ".dt0",
    ".dt1", ".dt2", ".bil", ".bip", ".bsq", ".flt", ".xyz", ".grd", ".png", ".jpg", ".jpeg",
}  # fmt: skip
# GDAL opens some of these, but they only go with another raster or list others.
COMPANION_SUFFIXES = {".nfz", ".ovr", ".msk", ".aux", ".rrd", ".xml", ".hdr", ".prj", ".vrt", ".json", ".pdf", ".kml"}


def _is_raster(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES or suffix in COMPANION_SUFFIXES:
        return suffix in RASTER_SUFFIXES
    with suppress(NfzError), streaming(), open_dataset(path) as dataset:
        # Beside a header, GDAL takes any file of the same name for the cells.
        return not any(path.with_suffix(other).exists() for other in RASTER_SUFFIXES) and bool(
            dataset.count or dataset.subdatasets
        )
    return False


def rasters_in(folder: str) -> Iterator[Path]:
    """At any depth, by name. Hidden files and folders are left out."""
    for parent, folders, files in os.walk(folder, onerror=refuse_unreadable):
        stores = [name for name in folders if is_zarr_store(Path(parent, name))]
        folders[:] = sorted(name for name in folders if name not in stores and not name.startswith("."))
        for path in sorted(Path(parent, name) for name in files + stores if not name.startswith(".")):
            if path.name in stores or _is_raster(path):
                yield path


def expand_folders(sources: list[str], recursive: bool) -> list[tuple[str, Path]]:
    """Each raster, with its folder's place in the tree. Several trees keep their own names."""
    found = []
    for source in sources:
        if not (recursive and os.path.isdir(source)) or is_zarr_store(Path(source)):
            found.append((source, Path()))
            continue
        top = Path(Path(source).resolve().name if len(sources) > 1 else "")
        rasters = [(str(path), top / path.parent.relative_to(source)) for path in rasters_in(source)]
        if not rasters:
            raise NfzError(f"there is no raster in {source}")
        found += rasters
    return found

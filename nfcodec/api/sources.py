"""A Source over an open .nfz, and the choice among all kinds of source."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np
from msgspec.structs import replace
from rasterio.io import DatasetReader

from nfcodec.cf.locations import NetcdfLocation, find_netcdf, local_copy
from nfcodec.encoder.options import Options, is_lossy
from nfcodec.encoder.source import Source
from nfcodec.errors import OptionError, import_extra
from nfcodec.format.container import seal_chunk
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata
from nfcodec.gdal.sources.dataset import open_dataset_source, subdataset_names
from nfcodec.gdal.sources.files import Revisions, local_files
from nfcodec.names import display_name, is_nfz_name
from nfcodec.raster.crs import parse_crs
from nfcodec.raster.georeferencing import assign_crs
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import box_axes, render

if TYPE_CHECKING:
    from xarray import DataArray

RasterSource: TypeAlias = "str | os.PathLike[str] | DatasetReader | Reader | DataArray"


def local_paths(reader: Reader) -> list[Path]:
    return [path for file in reader.nfz_files if isinstance(path := file.byte_source.location, Path)]


class ReaderSource(Source):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.name = reader.name
        self.raster = reader.tiles.header.decoded_raster()
        self.attachments = [
            seal_chunk(at, reader.file.attachment(at))
            for at in range(len(reader.file.attachments) if self.raster.variable else 0)
        ]
        self.files = local_paths(reader)

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return render(self._reader.tiles, bands, *box_axes(box), threads=self._reader.threads).values

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        tiles = self._reader.tiles
        mask = np.empty(box.shape, np.uint8)
        for overlap in tiles.overlaps(box):
            cells = tiles.cells(overlap.tile, band, overlap.source).mask
            assert cells is not None
            # An alpha band may have more bits than a mask.
            mask[overlap.target] = cells if cells.dtype == np.uint8 else (cells != 0) * np.uint8(255)
        return mask


def is_data_array(source: object) -> bool:
    """Whoever has one has imported xarray."""
    xarray = sys.modules.get("xarray")
    if xarray and isinstance(source, xarray.Dataset):
        raise OptionError(f"a Dataset has several variables; give one of them: {', '.join(map(str, source))}")
    return bool(xarray and isinstance(source, xarray.DataArray))


def netcdf_module(name: str) -> ModuleType:
    """One of `nfcodec.cf` that needs what the light install may lack."""
    import_extra("xarray", "netcdf")
    import_extra("netCDF4", "netcdf")
    return import_module(f"nfcodec.cf.{name}")


def variables_of(location: str) -> list[str]:
    """Empty if the file has no named variables."""
    if not (netcdf := find_netcdf(location)):
        return subdataset_names(location)
    with local_copy(netcdf.location) as path:
        return list(netcdf_module("netcdf").variable_names(path, display_name(location)))


@contextmanager
def _netcdf_source(netcdf: NetcdfLocation, variable: str | None, nodata: Nodata, crs: Any) -> Iterator[Source]:
    revisions = Revisions([netcdf.location])
    name = display_name(netcdf.location)
    with (
        local_copy(netcdf.location) as path,
        netcdf_module("netcdf").open_netcdf_source(path, name, variable or netcdf.variable, nodata, crs) as source,
    ):
        source.files = local_files([netcdf.location])
        source.stored_bytes = revisions.total_bytes
        source.check_unchanged = revisions.check
        yield source


@contextmanager
def open_source(
    source: RasterSource,
    variable: str | None = None,
    nodata: Nodata = None,
    crs: str | None = None,
    lossy: bool = False,
) -> Iterator[Source]:
    """Those that are open stay so. `crs` takes the place of the source's own."""
    parsed_crs = parse_crs(crs) if crs else None
    if isinstance(source, Reader):
        if variable is not None or nodata is not None:
            raise OptionError("an open .nfz takes neither `variable` nor `nodata`")
        found = ReaderSource(source)
        if crs:
            if found.raster.variable:
                raise OptionError("for `assign_crs` on a variable, give it as a DataArray")
            found.raster = replace(found.raster)
            assign_crs(found.raster, crs)
        yield found
    elif is_data_array(source):
        from nfcodec.cf.data_arrays import data_array_source

        if variable is not None:
            raise OptionError("an array has no variables")
        yield data_array_source(cast("DataArray", source), nodata, parsed_crs, packs=True, lossy=lossy)
    elif netcdf := find_netcdf(source):
        with _netcdf_source(netcdf, variable, nodata, parsed_crs) as opened:
            yield opened
    else:
        with open_dataset_source(source, variable, nodata, crs) as opened:
            yield opened


class SourceRecipe(NamedTuple):
    """What opens a source again, also in another process."""

    source: Any
    variable: str | None
    nodata: Nodata
    crs: str | None
    lossy: bool

    @classmethod
    def of(cls, source: Any, options: Options, for_workers: bool = False) -> SourceRecipe:
        if for_workers and isinstance(source, str | os.PathLike) and os.path.exists(source):
            source = str(Path(source).absolute())  # A worker has its own working folder.
        return cls(source, options["variable"], options["nodata"], options["assign_crs"], is_lossy(options))

    @contextmanager
    def opened(self) -> Iterator[Source]:
        with (
            Reader(self.source, threads=1) if is_nfz_name(self.source) else nullcontext(self.source) as source,
            open_source(source, *self[1:]) as opened,
        ):
            yield opened

    def portable(self) -> Source:
        """A source that holds nothing open, and can be pickled."""
        with self.opened() as opened:
            # A variable's source took a pass over its cells to describe, which no worker should repeat.
            return opened if hasattr(opened, "read_slab") else _Reopened(self, opened)


class _Reopened(Source):
    def __init__(self, recipe: SourceRecipe, source: Source) -> None:
        self._recipe = recipe
        for name in ("raster", "name", "files", "attachments", "stored_bytes", "rounded_members"):
            setattr(self, name, getattr(source, name))
        if "check_unchanged" in vars(source):
            self.check_unchanged = source.check_unchanged

    def opened(self) -> AbstractContextManager[Source]:
        return self._recipe.opened()

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        with self.opened() as source:
            return source.read_bands(bands, box)

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        with self.opened() as source:
            return source.read_mask(band, box)

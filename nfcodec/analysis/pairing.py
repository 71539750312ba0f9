"""A .nfz beside its source, tile by tile."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from nfcodec.api.sources import RasterSource, open_source
from nfcodec.cf.locations import find_netcdf
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import read_tiles
from nfcodec.errors import NfzError
from nfcodec.format.tiling import Box
from nfcodec.gdal.sources.dataset import open_dataset_source
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.file import NfzFile
from nfcodec.reader.tiles import TileProvider
from nfcodec.runtime.progress import Progress, reported
from nfcodec.runtime.threads import ordered_map

Result = TypeVar("Result")


class Pair(NamedTuple):
    band: int
    tile: int
    box: Box  # The tile's, and a margin where the raster has one.
    source: MaskedCells


@contextmanager
def open_matching(path: RasterSource, file: NfzFile, variable: str | None) -> Iterator[Source]:
    """The source, read with the `variable`, `nodata` and `assign_crs` that the file was made with."""
    raster = file.header.raster
    notes = file.header.notes
    if variable is None and (isinstance(path, str | os.PathLike) or getattr(path, "subdatasets", None)):
        variable = notes.variable
    nodata = raster.bands[0].nodata_value if notes.declared_nodata else None
    crs = (raster.crs or raster.gcp_crs) if notes.assigned_crs else None
    # A file with no variable was made from the netCDF as GDAL shows it.
    as_gdal_shows_it = raster.variable is None and find_netcdf(path)
    with (
        open_dataset_source(path, variable, nodata, crs)
        if as_gdal_shows_it
        else open_source(path, variable, nodata, crs, lossy=not notes.lossless) as source
    ):
        found, wanted = (
            f"{len(described.bands)} x {described.height} x {described.width} {described.dtype}"
            for described in (source.raster, raster)
        )
        if found != wanted:
            raise NfzError(f"{source.name} is {found}, but {file.name} holds {wanted}")
        yield source
        source.check_unchanged()


def map_pairs(
    work: Callable[[Pair], Result], source: Source, tiles: TileProvider, margin: int, threads: int, progress: Progress
) -> Iterator[Result]:
    raster = source.raster
    tiling = tiles.tiling

    def read(bands: range, box: Box) -> list[MaskedCells]:
        return [
            MaskedCells(
                cells,
                raster.bands[band].nodata_value,
                None if raster.bands[band].mask is None else source.read_mask(band, box),
            )
            for band, cells in zip(bands, source.read_bands([*bands], box), strict=True)
        ]

    band_tiles = read_tiles(raster, tiling, [range(band, band + 1) for band in range(len(raster.bands))], read, margin)
    pairs = (Pair(cells.group, cells.tile, cells.box, cells.planes[0]) for cells in band_tiles)
    with tiles.expecting(lambda: range(tiling.tiles), range(len(raster.bands))):
        yield from reported(ordered_map(work, pairs, threads), "comparing", tiling.tiles * len(raster.bands), progress)

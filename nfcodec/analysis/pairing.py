"""A .nfz beside its source, tile by tile."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from nfcodec.api.sources import RasterSource, open_source
from nfcodec.cf.locations import find_netcdf
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import ChunkCells, read_tiles
from nfcodec.errors import NfzError
from nfcodec.format.tiling import Box
from nfcodec.gdal.sources.dataset import open_dataset_source
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.file import NfzFile
from nfcodec.reader.tiles import TileProvider
from nfcodec.runtime.progress import Progress, reported
from nfcodec.runtime.threads import ordered_map

Result = TypeVar("Result")
PAIR_CELLS = 2**16  # Small tiles are taken several bands at a time, up to what stays in the CPU's cache.


class Pair(NamedTuple):
    bands: range
    tile: int
    box: Box  # The tile's, and a margin where the raster has one.
    sources: list[MaskedCells]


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

    def work_through(cells: ChunkCells) -> list[Result]:
        """Bands that decode together stay on one thread."""
        bands = groups[cells.group]
        count = max(PAIR_CELLS // math.prod(cells.box.shape), 1)
        runs = (slice(first, first + count) for first in range(0, len(bands), count))
        return [work(Pair(bands[run], cells.tile, cells.box, cells.planes[run])) for run in runs]

    every_band = range(len(raster.bands))
    groups = [range(group[0], group[-1] + 1) for group in tiles.band_groups(every_band)]
    results = ordered_map(work_through, read_tiles(raster, tiling, groups, read, margin), threads, ahead=2)
    with tiles.expecting(lambda: range(tiling.tiles), every_band):
        yield from itertools.chain.from_iterable(reported(results, "comparing", tiling.tiles * len(groups), progress))

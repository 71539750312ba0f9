"""A .nfz beside its source, tile by tile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from nfcodec.cells.piece import Piece
from nfcodec.container.file import Container
from nfcodec.container.tiling import Box
from nfcodec.errors import NfzError
from nfcodec.parallel import Progress, ordered_map, reported
from nfcodec.rasters.source import Source
from nfcodec.rasters.streaming import read_tiles
from nfcodec.reading.reader_source import open_source
from nfcodec.reading.tiles import Tiles

Result = TypeVar("Result")


class Pair(NamedTuple):
    band: int
    tile: int
    box: Box  # The tile's, and a margin where the raster has one.
    source: Piece


@contextmanager
def open_matching(path: Any, container: Container, variable: str | None) -> Iterator[Source]:
    """The source, read with the --variable and --nodata that the file was made with."""
    raster, notes = container.header.raster, container.header.notes
    if variable is None and (not hasattr(path, "read") or getattr(path, "subdatasets", None)):
        variable = notes.variable
    with open_source(path, variable, raster.bands[0].nodata_value if notes.declared_nodata else None) as source:
        found, wanted = (
            f"{len(own.bands)} x {own.height} x {own.width} {own.dtype}" for own in (source.raster, raster)
        )
        if found != wanted:
            raise NfzError(f"{source.name} is {found}, but {container.name} holds {wanted}")
        yield source
        source.check_unchanged()


def map_pairs(
    work: Callable[[Pair], Result], source: Source, tiles: Tiles, margin: int, threads: int, progress: Progress
) -> Iterator[Result]:
    raster, tiling = source.raster, tiles.tiling

    def read(bands: range, box: Box) -> list[Piece]:
        return [
            Piece(
                cells,
                raster.bands[band].nodata_value,
                None if raster.bands[band].mask is None else source.read_mask(band, box),
            )
            for band, cells in zip(bands, source.read_bands([*bands], box), strict=True)
        ]

    jobs = read_tiles(raster, tiling, [range(band, band + 1) for band in range(len(raster.bands))], read, margin)
    pairs = (Pair(job.group, job.tile, job.around, job.pieces[0]) for job in jobs)
    with tiles.expecting(lambda: range(tiling.tiles), range(len(raster.bands))):
        yield from reported(ordered_map(work, pairs, threads), "comparing", tiling.tiles * len(raster.bands), progress)

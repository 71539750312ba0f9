"""A .nfz beside its source, tile by tile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from nfcodec.container.file import Container
from nfcodec.container.tiling import Box
from nfcodec.encoding.draft import SPAN_BYTES
from nfcodec.errors import NfzError
from nfcodec.parallel import Progress, ordered_map, reported
from nfcodec.rasters.dataset_source import DatasetSource, open_source
from nfcodec.rasters.source import Source
from nfcodec.reading.tiles import Cells, Tiles

Result = TypeVar("Result")


class Pair(NamedTuple):
    band: int
    tile: int
    box: Box  # The tile's, and a margin where the raster has one.
    source: Cells


@contextmanager
def open_matching(path: Any, container: Container, variable: str | None) -> Iterator[DatasetSource]:
    """The source, read with the --variable and --nodata that the file was made with."""
    raster, notes = container.header.raster, container.header.notes
    with open_source(
        path,
        variable or (None if hasattr(path, "read") else notes.variable),
        raster.bands[0].nodata_value if notes.declared_nodata else None,
    ) as source:
        found, wanted = (
            f"{len(own.bands)} x {own.height} x {own.width} {own.dtype}" for own in (source.raster, raster)
        )
        if found != wanted:
            raise NfzError(f"{source.name} is {found}, but {container.name} holds {wanted}")
        yield source


def map_pairs(
    work: Callable[[Pair], Result], source: Source, tiles: Tiles, margin: int, threads: int, progress: Progress
) -> Iterator[Result]:
    raster, tiling = source.raster, tiles.tiling

    def pairs() -> Iterator[Pair]:
        tile_bytes = tiling.shape[0] * tiling.shape[1] * raster.raw_bytes // (raster.width * raster.height)
        for span in tiling.whole.blocks(tiling.shape[0], tiling.shape[1] * max(SPAN_BYTES // tile_bytes, 1)):
            outer = span.grown(margin, margin).clipped(tiling.whole)
            for band, own in enumerate(raster.bands):
                values = source.read_bands([band], outer)[0]
                mask = None if own.mask is None else source.read_mask(band, outer)
                for box in span.blocks(*tiling.shape):
                    around = box.grown(margin, margin).clipped(tiling.whole)
                    place = around.within(outer)
                    cells = Cells(values[place], own.nodata_value, None if mask is None else mask[place])
                    yield Pair(band, tiling.tile_at(box.top, box.left), around, cells)

    return reported(ordered_map(work, pairs(), threads), "comparing", tiling.tiles * len(raster.bands), progress)

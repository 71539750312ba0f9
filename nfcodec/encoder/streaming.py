"""Reads a source tile by tile, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nfcodec.encoder.flat_areas import MARGIN_CELLS
from nfcodec.encoder.source import Source
from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box, ChunkLayout, Tiling
from nfcodec.raster.masked_cells import MaskedCells

SPAN_BYTES = 2**26  # Of one read from the source. Wide reads suit files that are stored in strips.


class ChunkCells(NamedTuple):
    tile: int
    group: int
    planes: list[MaskedCells]
    box: Box  # Which they cover: the tile and its margin.


class Batch(NamedTuple):
    """What one read from the source gives: some groups of some tiles of one row."""

    span: Box
    groups: range


ReadPlanes = Callable[[range, Box], list[MaskedCells]]


def batches(raster: Raster, tiling: Tiling, groups: list[range], span_bytes: int) -> Iterator[Batch]:
    rows, columns = tiling.shape
    plane_bytes = min(rows, raster.height) * min(columns, raster.width) * raster.plane_type(0).itemsize
    tiles_per_span = max(span_bytes // (plane_bytes * groups[-1].stop), 1)
    groups_per_read = len(groups) if tiles_per_span > 1 else max(span_bytes // (plane_bytes * max(map(len, groups))), 1)
    for span in tiling.whole.blocks(rows, columns * tiles_per_span):
        for first in range(0, len(groups), groups_per_read):
            yield Batch(span, range(first, min(first + groups_per_read, len(groups))))


def read_batch(
    batch: Batch, tiling: Tiling, groups: list[range], read: ReadPlanes, margin: int
) -> Iterator[ChunkCells]:
    outer = batch.span.grown(margin, margin).clipped(tiling.whole)
    members = range(groups[batch.groups[0]].start, groups[batch.groups[-1]].stop)
    planes = dict(zip(members, read(members, outer), strict=True))
    for box in batch.span.blocks(*tiling.shape):
        around = box.grown(margin, margin).clipped(tiling.whole)
        for group in batch.groups:
            cropped = [planes[member].crop(around.within(outer)) for member in groups[group]]
            yield ChunkCells(tiling.tile_at(box.top, box.left), group, cropped, around)


def read_tiles(
    raster: Raster, tiling: Tiling, groups: list[range], read: ReadPlanes, margin: int
) -> Iterator[ChunkCells]:
    """Every group of each tile in turn. `read` gives a range of the planes or bands that `groups` divide."""
    for batch in batches(raster, tiling, groups, SPAN_BYTES):
        yield from read_batch(batch, tiling, groups, read, margin)


def read_chunks(source: Source, layout: ChunkLayout) -> Iterator[ChunkCells]:
    """In the file's order."""
    return read_tiles(source.raster, layout, layout.planes_of, source.read, MARGIN_CELLS)

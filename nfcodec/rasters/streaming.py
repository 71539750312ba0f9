"""Reads a source tile by tile, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from nfcodec.cells.piece import Piece
from nfcodec.container.header import Raster
from nfcodec.container.tiling import Box, Tiling

SPAN_BYTES = 2**26  # Of one read from the source. Wide reads suit files that are stored in strips.


class Job(NamedTuple):
    tile: int
    group: int
    pieces: list[Piece]  # Of the tile and its margin.
    around: Box


def read_tiles(
    raster: Raster, tiling: Tiling, groups: list[range], read: Callable[[range, Box], list[Piece]], margin: int
) -> Iterator[Job]:
    """Every group of each tile in turn. `read` gives a range of the planes or bands that `groups` divide."""
    rows, columns = tiling.shape
    piece_bytes = min(rows, raster.height) * min(columns, raster.width) * raster.plane_type(0).itemsize
    tiles_per_span = max(SPAN_BYTES // (piece_bytes * groups[-1].stop), 1)
    groups_per_read = len(groups) if tiles_per_span > 1 else max(SPAN_BYTES // (piece_bytes * max(map(len, groups))), 1)
    for span in tiling.whole.blocks(rows, columns * tiles_per_span):
        outer = span.grown(margin, margin).clipped(tiling.whole)
        for first in range(0, len(groups), groups_per_read):
            batch = range(first, min(first + groups_per_read, len(groups)))
            members = range(groups[first].start, groups[batch[-1]].stop)
            pieces = dict(zip(members, read(members, outer), strict=True))
            for box in span.blocks(rows, columns):
                around = box.grown(margin, margin).clipped(tiling.whole)
                for group in batch:
                    cropped = [pieces[member].crop(around.within(outer)) for member in groups[group]]
                    yield Job(tiling.tile_at(box.top, box.left), group, cropped, around)

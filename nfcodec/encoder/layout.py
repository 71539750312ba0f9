"""How the encoder cuts a raster into tiles and groups."""

import itertools
import math
from typing import NamedTuple

from nfcodec.format.header import Raster
from nfcodec.format.limits import MAX_GROUP_PLANES, MAX_TILE_SIDE

TILE_SIDE = 512
THIN = 64
MIN_FAST_ROW = 200
FAST_TILE_ROW = 256
# A chain decodes whole, so this bounds the time to read one cell. A plane's fixed work counts as some cells too.
CHUNK_CELLS = 1_600_000
PLANE_OVERHEAD_CELLS = 7000
SMALLEST_SIDE = 128
SIDE_MULTIPLE = 16
# A program that goes band by band needs a whole chain of whole planes in the reader's cache.
CHAIN_BYTES = 100 * 2**20
SHORTEST_LONG_CHAIN = 16


class Layout(NamedTuple):
    tile: tuple[int, int]
    transposed: bool
    groups: list[range]  # Runs of neighbouring planes, of about equal length.
    modelled_groups: list[range]  # Those whose planes may be lossy.


def _runs(raster: Raster) -> list[range]:
    """Planes that stay lossless whatever the target keep to themselves, and so do masks."""
    kinds = itertools.groupby(range(raster.planes), lambda plane: (raster.is_exact(plane), plane < raster.data_planes))
    return [range(planes[0], planes[-1] + 1) for planes in (list(run) for _, run in kinds)]


def _wanted_length(raster: Raster, runs: list[range]) -> int:
    """Of a chain."""
    plane_bytes = raster.height * raster.width * raster.plane_type(0).itemsize
    return min(max(map(len, runs)), max(CHAIN_BYTES // plane_bytes, SHORTEST_LONG_CHAIN), MAX_GROUP_PLANES)


def _even_side(size: int, side: int) -> int:
    """For as many tiles as `side` gives, but with no narrow one at the end."""
    return -(-size // (-(-size // side) * SIDE_MULTIPLE)) * SIDE_MULTIPLE


def _tile_shape(height: int, width: int, chain_length: int, transposed: bool) -> tuple[int, int]:
    """Tiles of a long chain are smaller. Those of a thin raster are longer, so that their overhead stays small."""
    side = min(max(math.isqrt(CHUNK_CELLS // chain_length), SMALLEST_SIDE), TILE_SIDE)
    side -= side % SIDE_MULTIPLE
    if (thin := min(height, width)) <= THIN:
        length = min(side**2 >> (thin - 1).bit_length(), MAX_TILE_SIDE)
        short = min(side, side**2 // length)
        return (short, length) if height <= width else (length, short)
    if side == TILE_SIDE:
        return side, side
    coded_rows, coded_columns = (width, height) if transposed else (height, width)
    # A quarter more is better than another row or column of tiles.
    across = _even_side(coded_columns, max(side, FAST_TILE_ROW) * 5 // 4)
    down = _even_side(coded_rows, max(side**2 // across * 5 // 4, THIN))
    return (across, down) if transposed else (down, across)


def _cut_evenly(run: range, longest: int) -> list[range]:
    count = -(-len(run) // longest)
    return [run[len(run) * at // count : len(run) * (at + 1) // count] for at in range(count)]


def choose_layout(raster: Raster) -> Layout:
    runs = _runs(raster)
    chain_length = _wanted_length(raster, runs)
    # The walk takes a row at a time, so it is slow on short rows.
    transposed = raster.width < min(MIN_FAST_ROW, raster.height / 2)
    rows, columns = _tile_shape(raster.height, raster.width, chain_length, transposed)
    cells = min(rows, raster.height) * min(columns, raster.width)
    longest = min(max(CHUNK_CELLS * 9 // 8 // (cells + PLANE_OVERHEAD_CELLS), 1), chain_length)
    groups = [group for run in runs for group in _cut_evenly(run, longest)]
    return Layout((rows, columns), transposed, groups, [group for group in groups if not raster.is_exact(group.start)])

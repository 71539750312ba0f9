"""How the encoder cuts a raster into tiles and groups."""

import itertools
import math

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


def _runs(raster: Raster) -> list[range]:
    """Planes that stay lossless whatever the target keep to themselves, and so do masks."""
    kinds = itertools.groupby(range(raster.planes), lambda plane: (raster.is_exact(plane), plane < raster.data_planes))
    return [range(planes[0], planes[-1] + 1) for planes in (list(run) for _, run in kinds)]


def _wanted_length(raster: Raster, runs: list[range]) -> int:
    plane_bytes = raster.height * raster.width * raster.plane_type(0).itemsize
    return min(max(map(len, runs)), max(CHAIN_BYTES // plane_bytes, SHORTEST_LONG_CHAIN), MAX_GROUP_PLANES)


def _even_side(size: int, side: int) -> int:
    """For as many tiles as `side` gives, but with no narrow one at the end."""
    return -(-size // (-(-size // side) * SIDE_MULTIPLE)) * SIDE_MULTIPLE


def tile_shape(raster: Raster) -> tuple[int, int]:
    """Tiles of a long chain are smaller. Those of a thin raster are longer, so that their overhead stays small."""
    side = min(max(math.isqrt(CHUNK_CELLS // _wanted_length(raster, _runs(raster))), SMALLEST_SIDE), TILE_SIDE)
    side -= side % SIDE_MULTIPLE
    thin = min(raster.height, raster.width)
    length = min(side**2 >> (thin - 1).bit_length(), MAX_TILE_SIDE) if thin <= THIN else side
    short = min(side, side**2 // length)
    rows, columns = (short, length) if raster.height <= raster.width else (length, short)
    if side == TILE_SIDE or thin <= THIN:
        return rows, columns
    # A quarter more is better than another row or column of tiles.
    sides = (raster.width, raster.height) if is_transposed(raster) else (raster.height, raster.width)
    across = _even_side(sides[1], max(side, FAST_TILE_ROW) * 5 // 4)
    down = _even_side(sides[0], max(side**2 // across * 5 // 4, THIN))
    return (across, down) if is_transposed(raster) else (down, across)


def is_transposed(raster: Raster) -> bool:
    """The walk takes a row at a time, so it is slow on short rows."""
    return raster.width < min(MIN_FAST_ROW, raster.height / 2)


def plane_groups(raster: Raster) -> list[range]:
    """Runs of neighbouring planes, of about equal length."""
    rows, columns = tile_shape(raster)
    cells = min(rows, raster.height) * min(columns, raster.width)
    runs = _runs(raster)
    longest = min(max(CHUNK_CELLS * 9 // 8 // (cells + PLANE_OVERHEAD_CELLS), 1), _wanted_length(raster, runs))
    groups = []
    for run in runs:
        count = -(-len(run) // longest)
        groups += [run[len(run) * at // count : len(run) * (at + 1) // count] for at in range(count)]
    return groups


def modelled_groups(raster: Raster) -> list[range]:
    """The groups whose planes may be lossy."""
    return [group for group in plane_groups(raster) if not raster.is_exact(group.start)]

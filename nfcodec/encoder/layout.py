"""How the encoder cuts a raster into tiles and groups."""

import itertools

from nfcodec.format.header import Raster
from nfcodec.format.limits import MAX_GROUP_PLANES, MAX_TILE_SIDE

TILE_SIDE = 512
THIN = 64


def tile_shape(raster: Raster) -> tuple[int, int]:
    """Tiles of a thin raster are longer, so that their overhead stays small."""
    thin = min(raster.height, raster.width)
    length = min(TILE_SIDE**2 >> (thin - 1).bit_length(), MAX_TILE_SIDE) if thin <= THIN else TILE_SIDE
    short = min(TILE_SIDE, TILE_SIDE**2 // length)
    return (short, length) if raster.height <= raster.width else (length, short)


def plane_groups(raster: Raster) -> list[range]:
    """Runs of neighbouring planes. Planes that stay lossless whatever the target keep to themselves."""
    groups = []
    for _, run in itertools.groupby(range(raster.planes), raster.is_exact):
        planes = list(run)
        groups += [range(start, min(start + MAX_GROUP_PLANES, planes[-1] + 1)) for start in planes[::MAX_GROUP_PLANES]]
    return groups


def modelled_groups(raster: Raster) -> list[range]:
    """The groups whose planes may be lossy."""
    return [group for group in plane_groups(raster) if not raster.is_exact(group.start)]

"""Cuts a raster into parts of bounded size, for a file that stores it in blocks."""

from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box

Strip = tuple[range, Box]  # Some bands of a box.
NARROW_DIVISOR = 4  # A narrow raster takes several rows of blocks at a time, up to a quarter of a strip.


def strips_of(raster: Raster, block: tuple[int, int], cells: int, all_bands: bool = False) -> list[Strip]:
    """Each has whole blocks, and about `cells` cells. It takes more bands first, and then more blocks."""
    count = len(raster.bands)
    rows = min(block[0], raster.height)
    columns = min(block[1], raster.width)
    blocks_per_strip = cells // (rows * columns)
    together = count if all_bands else min(max(blocks_per_strip, 1), count)
    blocks_per_band = max(blocks_per_strip // together, 1)
    blocks_across = -(-raster.width // columns)
    blocks_down = max(blocks_per_band // blocks_across // NARROW_DIVISOR, 1)
    boxes = Box(0, 0, raster.height, raster.width).blocks(rows * blocks_down, columns * blocks_per_band)
    return [(range(count)[first : first + together], box) for box in boxes for first in range(0, count, together)]

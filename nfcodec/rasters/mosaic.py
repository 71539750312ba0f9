"""Evenly spread tiles of a large raster, side by side as a small one."""

import math

import numpy as np
from msgspec.structs import replace

from nfcodec.container.tiling import Box
from nfcodec.rasters.source import Source

SIDE = 512
GOLDEN = 0.6180339887


class Mosaic(Source):
    def __init__(self, source: Source, cells: int) -> None:
        raster, self.name = source.raster, source.name
        count = len(raster.bands)
        side = SIDE if cells // count >= 4 * SIDE**2 else max(math.isqrt(cells // count // 4), 16)
        height, width = min(side, raster.height), min(side, raster.width)
        tiles = max(cells // (count * height * width), 1)
        # A Fibonacci lattice: one tile in each slice of the height, and spread as evenly across.
        boxes = []
        for number in range(tiles):
            top = round((number + 0.5) / tiles * (raster.height - height))
            left = round((0.5 + number * GOLDEN) % 1 * (raster.width - width))
            boxes.append(Box(top, left, top + height, left + width))
        axis = -2 if width >= height else -1
        self._cells = np.concatenate([source.read_bands([*range(count)], box) for box in boxes], axis)
        masked = [band for band in range(count) if raster.bands[band].mask is not None]
        self._masks = {band: np.concatenate([source.read_mask(band, box) for box in boxes], axis) for band in masked}
        self.raster = replace(
            raster, height=self._cells.shape[1], width=self._cells.shape[2], wrap=0, transform=None, dimensions=3
        )

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return self._cells[bands[0] : bands[-1] + 1, box.top : box.bottom, box.left : box.right]

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        return self._masks[band][box.top : box.bottom, box.left : box.right]

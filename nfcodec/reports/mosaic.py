"""A raster in memory: all of a small one, or evenly spread tiles of a large one, side by side."""

import math

import numpy as np
from msgspec.structs import replace

from nfcodec.container.header import Raster
from nfcodec.container.tiling import Box
from nfcodec.encoding.survey import GOLDEN
from nfcodec.rasters.source import Source

SIDE = 512


def _spread_boxes(raster: Raster, cells: int) -> list[Box]:
    """A Fibonacci lattice: one tile in each slice of the height, and spread as evenly across."""
    side = SIDE if cells >= 4 * SIDE**2 else max(math.isqrt(cells // 4), 16)
    height, width = min(side, raster.height), min(side, raster.width)
    count, boxes = max(cells // (height * width), 1), []
    for number in range(count):
        top = round((number + 0.5) / count * (raster.height - height))
        left = round((0.5 + number * GOLDEN) % 1 * (raster.width - width))
        boxes.append(Box(top, left, top + height, left + width))
    return boxes


class Mosaic(Source):
    """Safe across threads."""

    def __init__(self, source: Source, cells: int) -> None:
        raster, count = source.raster, len(source.raster.bands)
        self.raster, self.name, self.sampled = raster, source.name, raster.cells > cells
        boxes = _spread_boxes(raster, cells // count) if self.sampled else [Box(0, 0, raster.height, raster.width)]
        axis = -2 if boxes[0].shape[1] >= boxes[0].shape[0] else -1
        self.cells = np.concatenate([source.read_bands([*range(count)], box) for box in boxes], axis)
        masked = [band for band in range(count) if raster.bands[band].mask is not None]
        self._masks = {band: np.concatenate([source.read_mask(band, box) for box in boxes], axis) for band in masked}
        if self.sampled:
            self.raster = replace(raster, height=self.cells.shape[1], width=self.cells.shape[2], wrap=0, transform=None)

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return self.cells[bands[0] : bands[-1] + 1, box.top : box.bottom, box.left : box.right]

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        return self._masks[band][box.top : box.bottom, box.left : box.right]

"""A raster in memory: all of a small one, or sampled windows of a large one, side by side."""

import math

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.layout import TILE_SIDE
from nfcodec.encoder.sampling import sample_windows
from nfcodec.encoder.source import Source
from nfcodec.format.tiling import Box


class RasterInMemory(Source):
    """Safe across threads."""

    def __init__(self, source: Source, cells: np.ndarray, masks: dict[int, np.ndarray]) -> None:
        self.name = source.name
        self.raster = source.raster
        self.cells = cells
        self._masks = masks
        if cells.shape[1:] != (self.raster.height, self.raster.width):
            self.raster = replace(self.raster, height=cells.shape[1], width=cells.shape[2], wrap=0, transform=None)

    @classmethod
    def of(cls, source: Source, boxes: list[Box]) -> "RasterInMemory":
        """Boxes that the raster's edge cut short are filled up with one value, which costs next to nothing."""
        shape = np.max([box.shape for box in boxes], axis=0)
        axis = -2 if shape[1] >= shape[0] else -1
        bands = [*range(len(source.raster.bands))]

        def joined(parts: list[np.ndarray]) -> np.ndarray:
            filled = [np.broadcast_to(part[..., -1:, -1:], (*part.shape[:-2], *shape)).copy() for part in parts]
            for target, part in zip(filled, parts, strict=True):
                target[..., : part.shape[-2], : part.shape[-1]] = part
            return np.concatenate(filled, axis)

        masked = [band for band in bands if source.raster.bands[band].mask is not None]
        masks = {band: joined([source.read_mask(band, box) for box in boxes]) for band in masked}
        return cls(source, joined([source.read_bands(bands, box) for box in boxes]), masks)

    def constant(self, tiles: int) -> "RasterInMemory":
        """A row of whole tiles that each hold one value."""
        shape = (TILE_SIDE, TILE_SIDE * tiles)
        cells = np.broadcast_to(self.cells[:, :1, :1], (len(self.cells), *shape))
        return RasterInMemory(
            self, cells, {band: np.broadcast_to(mask[:1, :1], shape) for band, mask in self._masks.items()}
        )

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return np.ascontiguousarray(self.cells[bands[0] : bands[-1] + 1, box.top : box.bottom, box.left : box.right])

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        return np.ascontiguousarray(self._masks[band][box.top : box.bottom, box.left : box.right])

    def usable_cells(self) -> int:
        whole = Box(0, 0, self.raster.height, self.raster.width)
        return sum(int(np.count_nonzero(plane.usable())) for plane in self.read(range(self.raster.data_planes), whole))


class SampledRaster:
    """A RasterInMemory of about `cells` cells, and the factors that take its figures to the whole raster's."""

    def __init__(self, source: Source, cells: int) -> None:
        raster = source.raster
        self.sampled = raster.cells > cells
        self.size_scale = self.rmse_scale = 1.0
        self.constant_tiles = 0.0
        if not self.sampled:
            self.in_memory = RasterInMemory.of(source, [Box(0, 0, raster.height, raster.width)])
            return
        cells //= len(raster.bands)
        side = TILE_SIDE if cells >= 4 * TILE_SIDE**2 else max(math.isqrt(cells // 4), 16)
        # One constant window is reason enough to look at every cell: a few windows cannot tell the share of them.
        sample = sample_windows(source, range(raster.data_planes), cells, side, attempts=1)
        self.in_memory = RasterInMemory.of(source, [window.box for window in sample.windows])
        self.size_scale = sample.scale
        self.rmse_scale = math.sqrt(self.in_memory.usable_cells() * sample.scale / max(sample.usable_cells, 1))
        varied_cells = sample.scale * sum(window.cells for window in sample.windows)
        self.constant_tiles = max(raster.height * raster.width - varied_cells, 0) / TILE_SIDE**2

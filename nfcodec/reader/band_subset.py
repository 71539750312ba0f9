"""Some of a raster's bands, in any order, as a raster of their own."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from copy import copy

import numpy as np
from msgspec.structs import replace

from nfcodec.format.header import Group, Raster
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.axes import Axis
from nfcodec.reader.tiles import TileProvider


class BandSubset(TileProvider):
    def __init__(self, whole: TileProvider, raster: Raster, bands: Sequence[int]) -> None:
        """`raster` is that of `whole`, with all its tags."""
        self._whole = whole
        self._bands = bands
        self.name = whole.name
        self.tiling = whole.tiling
        self.overview_factors = whole.overview_factors
        self.is_subsampled = whole.is_subsampled
        self._planes = [band * raster.parts + part for band in bands for part in range(raster.parts)]
        if whole.surface:
            self.surface = whole.surface.with_planes(self._planes)
        # An alpha band is a mask only as the last of two or four bands. Any other mask gets a plane of its own.
        positions = {self._planes[-1]: len(self._planes) - 1} if len(bands) in (2, 4) else {}
        kept = []
        for band in (raster.bands[number] for number in bands):
            if band.mask is not None and band.mask not in positions:
                positions[band.mask] = len(self._planes)
                self._planes.append(band.mask)
            kept.append(replace(band, mask=None if band.mask is None else positions[band.mask]))
        self.raster = replace(raster, bands=kept, dimensions=3, variable=None)
        self.planes = [whole.planes[plane] for plane in self._planes]
        self.header = replace(
            whole.header, raster=self.raster, groups=[Group([replace(p, guides=0)]) for p in self.planes]
        )

    def values(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> np.ndarray:
        return self._whole.values(tile, self._bands[band], index, validity_only)

    def cells(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> MaskedCells:
        return self._whole.cells(tile, self._bands[band], index, validity_only)

    def value_range(self, plane: int) -> tuple[float, float] | None:
        return self._whole.value_range(self._planes[plane])

    def expecting(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> AbstractContextManager[None]:
        return self._whole.expecting(tiles, [self._bands[band] for band in bands])

    def band_groups(self, bands: Sequence[int]) -> list[list[int]]:
        return self._whole.band_groups([self._bands[band] for band in bands])

    def reduced(self, rows: Axis, columns: Axis) -> tuple[TileProvider, Axis, Axis]:
        coarser, rows, columns = self._whole.reduced(rows, columns)
        if coarser is self._whole:
            return self, rows, columns
        subset = copy(self)
        subset._whole = coarser
        subset.tiling = coarser.tiling
        subset.is_subsampled = coarser.is_subsampled
        subset.raster = replace(
            self.raster, height=coarser.raster.height, width=coarser.raster.width, wrap=coarser.raster.wrap
        )
        return subset, rows, columns

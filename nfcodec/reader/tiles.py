"""What the reader works from: anything that provides a raster's cells, tile by tile."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from nfcodec.format.field import FieldSurface
from nfcodec.format.header import Header, Plane, Raster
from nfcodec.format.tiling import Box, Tiling
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.axes import Axis


class TileOverlap(NamedTuple):
    """Where a box meets a tile."""

    tile: int
    source: tuple[slice, slice]  # In the tile.
    target: tuple[slice, slice]  # In the box.


class TileProvider(ABC):
    """Safe across threads. Bands count from 0."""

    name: str
    header: Header
    raster: Raster
    tiling: Tiling
    planes: list[Plane]  # Each plane's range, and whether it has holes.
    surface: FieldSurface | None = None  # A field also gives values between its cells.
    is_subsampled = False  # Whether each cell is one of a finer raster's, and stands for the ground around it.
    overview_factors: Sequence[int] = ()  # Those that `reduced` serves quickly.

    @abstractmethod
    def values(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> np.ndarray:
        """`index` of a band's cells in a tile, which the caller must not change.

        With `validity_only`, any valid values will do.
        """

    @abstractmethod
    def cells(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> MaskedCells:
        """The same, with what says which are valid."""

    def value_range(self, plane: int) -> tuple[float, float] | None:
        """What no computed value of a data plane may leave."""
        return self.planes[plane].range

    def expecting(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> AbstractContextManager[None]:
        """Announce a read. `tiles` is called only by a provider that can use it."""
        return nullcontext()

    def band_groups(self, bands: Sequence[int]) -> list[list[int]]:
        """Positions in `bands`, in runs that decode together."""
        return [list(range(len(bands)))]

    def reduced(self, rows: Axis, columns: Axis) -> tuple["TileProvider", Axis, Axis]:
        """The coarsest version of the raster that is fine enough for a grid, and the grid in its cells."""
        return self, rows, columns

    def overlaps(self, box: Box, wrap: bool = False) -> Iterator[TileOverlap]:
        """With `wrap`, columns past the sides of a global raster come from its other side."""
        whole = self.tiling.whole
        period = self.raster.wrap
        stretches = [(whole, 0)]
        if wrap and period:
            for turn in range(box.left // period, (box.right - 1) // period + 1):
                shift = turn * period
                if turn < 0 or shift + period > whole.right:
                    first_column = max(whole.right - shift, 0) if turn > 0 else 0
                    stretches.append((Box(0, first_column, whole.bottom, period), shift))
        for stretch, shift in stretches:
            shifted = box._replace(left=box.left - shift, right=box.right - shift)
            for part in shifted.clipped(stretch).blocks(*self.tiling.shape):
                tile = self.tiling.tile_at(part.top, part.left)
                yield TileOverlap(tile, part.within(self.tiling.box(tile)), part.within(shifted))

    def wrapped(self, columns: np.ndarray) -> np.ndarray:
        """Positions past the sides of a global raster, moved onto it."""
        if not self.raster.wrap:
            return columns
        with np.errstate(invalid="ignore"):
            return np.where((columns < 0) | (columns >= self.raster.width), columns % self.raster.wrap, columns)

"""The tiles of one .nfz file, at its own resolution and at coarser ones."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial

import numpy as np
from msgspec.structs import replace

from nfcodec.errors import FormatError
from nfcodec.format.chunks import Model, decode_chunk
from nfcodec.format.tiling import Tiling
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.axes import Axis
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.tiles import TileProvider

# A grid of the walk holds single cells, and not means. It serves an output cell that covers this many of them a side.
MIN_SAMPLES_PER_SIDE = math.sqrt(2)
# An overview's size is rounded up, so its cells are a little smaller than its factor says.
SCALE_TOLERANCE = 1 + 1e-9


class FileTiles(TileProvider):
    """`image` is 0 for the raster, and counts its overviews from 1. A `grid` gives every 2^grid-th row and column."""

    def __init__(self, file: NfzFile, cache: PlaneCache, image: int = 0, grid: int = 0) -> None:
        self.file = file
        self.name = file.name
        self.header = file.header
        self._cache = cache
        self._image = file.images[image]
        self._grid = grid
        self.is_subsampled = grid > 0
        self._reduced: dict[tuple[int, int], FileTiles] = {}
        self._layout = self._image.layout
        self.planes = self._image.front.header.planes
        self.raster = base = file.header.raster
        self.tiling: Tiling = self._layout
        if image or grid:
            height, width = (-(-side >> grid) for side in self._layout.whole.shape)
            wrap = width if base.wrap == base.width and not grid else 0
            self.raster = replace(base, height=height, width=width, wrap=wrap)
            self.tiling = Tiling(height, width, (self._layout.shape[0] >> grid, self._layout.shape[1] >> grid))
        else:
            self.surface = self._model.surface
            self.overview_factors = file.overview_factors and [
                2**power for power in range(1, file.overview_factors[-1].bit_length())
            ]

    @cached_property
    def _model(self) -> Model:
        try:
            return Model(self._image.front)
        except FormatError as error:
            raise FormatError(f"cannot read {self.name}: {error}") from None

    def decode(self, chunk: int, validity_only: bool = False) -> list[np.ndarray]:
        """A chunk's planes, past the cache."""
        model = self._model
        try:
            return decode_chunk(model, self.file.records(self._image, chunk), chunk, self._grid, validity_only)
        except FormatError as error:
            tile, _ = self._layout.locate(chunk)
            overview = f" of the {self._image.factor}x overview" if self._image.factor > 1 else ""
            raise FormatError(f"{self.name}: {self._layout.name(tile)}{overview} is damaged: {error}") from None

    def _key(self, chunk: int, validity_only: bool = False) -> tuple:
        return self.file.identity, self._image.first_chunk + chunk, self._grid, validity_only

    def plane(self, tile: int, plane: int, validity_only: bool = False) -> np.ndarray:
        group = self._layout.group_of[plane]
        chunk = self._layout.chunk(tile, group)
        planes = self._cache.get(self._key(chunk, validity_only), lambda: self.decode(chunk, validity_only))
        return planes[plane - self._layout.planes_of[group].start]

    def values(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> np.ndarray:
        if self.raster.dtype == "bool":
            return np.asarray(self.plane(tile, band, validity_only)[index] != 0)
        if self.raster.parts == 1:
            return self.plane(tile, band, validity_only)[index].view(self.raster.dtype)
        parts = [self.plane(tile, 2 * band + part, validity_only)[index] for part in range(2)]
        return np.stack(parts, axis=-1).view(self.raster.dtype)[..., 0]

    def cells(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> MaskedCells:
        description = self.raster.bands[band]
        mask = None if description.mask is None else self.plane(tile, description.mask, validity_only)[index]
        return MaskedCells(self.values(tile, band, index, validity_only), description.nodata_value, mask)

    def value_range(self, plane: int) -> tuple[float, float] | None:
        """The many planes of a single tile may share one range in the header, so it is taken from their cells."""
        if not self._layout.may_share_range(self._layout.group_of[plane]):
            return self.planes[plane].range
        band, part = divmod(plane, self.raster.parts)
        numbers = self.cells(0, band, np.s_[:, :]).numbers(imaginary=part == 1, has_holes=self.planes[plane].holes)
        low, high = (float(pick.reduce(numbers, axis=None)) for pick in (np.fmin, np.fmax))
        return (low, high) if low <= high else None

    def _missing_chunks(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> Iterator[int]:
        groups = {self._layout.group_of[plane] for band in bands for plane in self.raster.planes_of_band(band)}
        chunks = (self._layout.chunk(tile, group) for tile in set(tiles()) for group in groups)
        yield from (self._image.first_chunk + chunk for chunk in chunks if self._key(chunk) not in self._cache)

    def expecting(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> AbstractContextManager[None]:
        return self.file.expecting(self._missing_chunks(tiles, bands))

    def band_groups(self, bands: Sequence[int]) -> list[list[int]]:
        groups = [self._layout.group_of[band * self.raster.parts] for band in bands]
        ordered = sorted(range(len(bands)), key=groups.__getitem__)
        return [list(run) for _, run in itertools.groupby(ordered, groups.__getitem__)]

    def _provider(self, image: int, grid: int) -> "FileTiles":
        if (image, grid) not in self._reduced:
            self._reduced[image, grid] = FileTiles(self.file, self._cache, image, grid)
            if not image:
                self._reduced[image, grid]._model = self._model
        return self._reduced[image, grid]

    def reduced(self, rows: Axis, columns: Axis) -> tuple[TileProvider, Axis, Axis]:
        if not self.overview_factors:
            return self, rows, columns
        axes = rows, columns
        sides = self.tiling.whole.shape
        for image in range(len(self.file.images) - 1, 0, -1):
            scales = [
                side / reduced for side, reduced in zip(sides, self.file.images[image].layout.whole.shape, strict=True)
            ]
            if all(scale <= axis.scale * SCALE_TOLERANCE for scale, axis in zip(scales, axes, strict=True)):
                overview = self._provider(image, 0)
                if columns.lies_within(sides[1]) or bool(overview.raster.wrap) == bool(self.raster.wrap):
                    return overview, rows.in_cells_of(scales[0]), columns.in_cells_of(scales[1])
        grid = int(math.log2(max(min(rows.scale, columns.scale) / MIN_SAMPLES_PER_SIDE, 1)))
        while any(side % 2**grid for side in self.tiling.shape):
            grid -= 1
        if not grid or not all(map(Axis.lies_within, axes, sides)):
            return self, rows, columns
        # Each of a grid's cells lies at the first corner of its block, and stands for the ground around it.
        start = 0.5 - 2**grid / 2
        return self._provider(0, grid), rows.in_cells_of(2**grid, start), columns.in_cells_of(2**grid, start)


def all_chunks(file: NfzFile) -> list[Callable[[], list[np.ndarray]]]:
    """What decodes each chunk of the raster and of its overviews, in the file's order."""
    providers = [FileTiles(file, PlaneCache(0), image) for image in range(len(file.images))]
    pairs = zip(providers, file.images, strict=True)
    return [partial(tiles.decode, chunk) for tiles, image in pairs for chunk in range(image.layout.chunks)]

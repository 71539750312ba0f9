"""The one sampler: any grid and any points, for both kinds of model.

Positions are in source cells from the raster's first corner, so a cell's centre ends in .5.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from nfcodec.format.tiling import Box
from nfcodec.reader.axes import Axis
from nfcodec.reader.resampling import add_areas, interpolate_grid, interpolate_points
from nfcodec.reader.selection import crossings
from nfcodec.reader.tiles import TileOverlap, TileProvider
from nfcodec.runtime.threads import ordered_map

Resampling = Literal["cubic", "bilinear", "average", "nearest"]
REACH = 2  # Of the cubic kernel.
BLOCK_SIDE = 512
BLOCK_TILES = 2  # Along each side of a block, at most.
MIN_BLOCK_SOURCE_SIDE = 256
FIELD_POINTS = 2**15


class SampledCells(NamedTuple):
    """Sampled cells of one band."""

    values: np.ndarray
    valid: np.ndarray


class SampledBlock(NamedTuple):
    position: int  # Of its band, among those that were asked for.
    place: tuple[slice, slice]  # In the grid.
    cells: SampledCells


Resampler = Callable[[int, int], np.ndarray]  # From a band and a part of it to values. All bands share its set-up.


class Sampler:
    def __init__(self, tiles: TileProvider, threads: int) -> None:
        self._tiles = tiles
        self._threads = threads
        self._raster = tiles.raster
        self._surface = tiles.surface

    def grid(
        self, bands: Sequence[int], rows: Axis, columns: Axis, resampling: Resampling, wrap: bool
    ) -> Iterator[SampledBlock]:
        """With `wrap`, a global raster goes on past its sides."""
        whole = Box(0, 0, rows.count, columns.count)
        source_side = BLOCK_TILES * math.isqrt(math.prod(self._tiles.tiling.shape))
        sides = [
            int(min(max(max(source_side, MIN_BLOCK_SOURCE_SIDE) / axis.scale, 1), BLOCK_SIDE))
            for axis in (rows, columns)
        ]
        if self._surface:
            sides = [BLOCK_SIDE // 4, BLOCK_SIDE]
        # Where the grid is thin, blocks make up for it in length.
        sides = [sides[0] * max(sides[1] // columns.count, 1), sides[1] * max(sides[0] // rows.count, 1)]

        def sample(job: tuple[Box, list[int]]) -> list[SampledBlock]:
            box, positions = job
            place = box.within(whole)
            found = self._block(
                [bands[at] for at in positions], rows.part(place[0]), columns.part(place[1]), resampling, wrap
            )
            return [SampledBlock(at, place, cells) for at, cells in zip(positions, found, strict=True)]

        def needed_tiles() -> Iterator[int]:
            if resampling == "nearest" or self._surface:
                across = self._tiles.wrapped(columns.centres()) if wrap else columns.centres()
                return (tile for tile, _, _ in crossings(self._tiles, rows.centres(), across))
            (top, bottom) = _reach(rows.edges())
            (left, right) = _reach(columns.edges())
            return (overlap.tile for overlap in self._tiles.overlaps(Box(top, left, bottom, right), wrap=True))

        groups = self._band_groups(bands)
        jobs = ((box, positions) for box in whole.blocks(*sides) for positions in groups)
        with self._tiles.expecting(needed_tiles, bands):
            yield from itertools.chain.from_iterable(ordered_map(sample, jobs, self._threads))

    def _band_groups(self, bands: Sequence[int]) -> list[list[int]]:
        """A field gives all its bands at once."""
        return [list(range(len(bands)))] if self._surface else self._tiles.band_groups(bands)

    def _block(
        self, bands: Sequence[int], rows: Axis, columns: Axis, resampling: Resampling, wrap: bool
    ) -> list[SampledCells]:
        down = rows.centres()
        across = columns.centres()
        across = self._tiles.wrapped(across) if wrap else across
        inside = self.inside(down[:, None], across)
        field_values = resample = None
        blocks = []
        for band in bands:
            if self._raster.bands[band].discrete or resampling == "nearest":
                blocks.append(self._nearest_grid(band, down, across))
            elif self._surface:
                field_values = self._surface.values(down[:, None], across) if field_values is None else field_values
                usable = (
                    self._nearest_grid(band, down, across, validity_only=True).valid
                    if self._has_holes(band)
                    else inside
                )
                blocks.append(self._finish(band, field_values[self._planes(band)], usable))
            else:
                resample = resample or self._resampler(rows, columns, resampling)
                parts = [resample(band, part) for part in range(self._raster.parts)]
                shown = inside
                if self._has_alpha(band):  # Colours must agree with their alpha band.
                    shown = self._nearest_grid(band, down, across).valid
                elif self._tiles.is_subsampled and self._has_holes(band):
                    shown = self._holds_a_sample(band, rows, columns)
                blocks.append(self._finish(band, parts, shown))
        return blocks

    def _has_alpha(self, band: int) -> bool:
        mask = self._raster.bands[band].mask
        return mask is not None and mask < self._raster.data_planes

    def _holds_a_sample(self, band: int, rows: Axis, columns: Axis) -> np.ndarray:
        """A subsampled cell stands for the ground around it, but must not make a hole beside it valid."""
        around_centres = (np.ceil(axis.edges() - 0.5) for axis in (rows, columns))
        return np.asarray(~np.isnan(self._averager(*around_centres)(band, 0)))

    def _planes(self, band: int) -> slice:
        return slice(band * self._raster.parts, (band + 1) * self._raster.parts)

    def _has_holes(self, band: int) -> bool:
        return any(plane.holes for plane in self._tiles.planes[self._planes(band)])

    def inside(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return ((rows >= 0) & (rows < self._raster.height)) & ((columns >= 0) & (columns < self._raster.width))

    def _finish(self, band: int, parts: Sequence[np.ndarray] | np.ndarray, usable: np.ndarray) -> SampledCells:
        """Nothing leaves the band's range."""
        for plane, values in enumerate(parts, band * self._raster.parts):
            if not self._raster.bit_coded and (span := self._tiles.value_range(plane)):
                values.clip(*span, out=values)
        values = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
        return SampledCells(values, usable & ~np.isnan(values))

    def _nearest_grid(
        self, band: int, down: np.ndarray, across: np.ndarray, validity_only: bool = False
    ) -> SampledCells:
        shape = (len(down), len(across))
        block = SampledCells(np.zeros(shape, self._raster.dtype), np.zeros(shape, bool))
        for tile, source, target in crossings(self._tiles, down, across):
            found = self._tiles.cells(tile, band, source, validity_only)
            block.values[target] = found.cells
            block.valid[target] = found.usable() if validity_only else found.valid()
        return block

    def _numbers(self, overlap: TileOverlap, band: int, part: int) -> np.ndarray:
        cells = self._tiles.cells(overlap.tile, band, overlap.source)
        return cells.numbers(imaginary=part == 1, has_holes=self._has_holes(band) or self._raster.bit_coded)

    def _averager(self, row_edges: np.ndarray, column_edges: np.ndarray) -> Resampler:
        top, left = (math.floor(edges[0]) for edges in (row_edges, column_edges))
        bottom, right = (math.ceil(edges[-1]) for edges in (row_edges, column_edges))
        overlaps = list(self._tiles.overlaps(Box(top, left, bottom, right), wrap=True))

        def means(band: int, part: int) -> np.ndarray:
            sums, areas = np.zeros((2, len(row_edges) - 1, len(column_edges) - 1))
            for overlap in overlaps:
                down = top + overlap.target[0].start
                across = left + overlap.target[1].start
                add_areas(self._numbers(overlap, band, part), row_edges - down, column_edges - across, sums, areas)
            with np.errstate(invalid="ignore"):
                return np.divide(sums, areas, out=sums)

        return means

    def _copier(self, box: Box) -> Resampler:
        overlaps = list(self._tiles.overlaps(box, wrap=True))

        def copy(band: int, part: int) -> np.ndarray:
            patch = np.full(box.shape, np.nan)
            for overlap in overlaps:
                patch[overlap.target] = self._numbers(overlap, band, part)
            return patch

        return copy

    def _resampler(self, rows: Axis, columns: Axis, resampling: Resampling) -> Resampler:
        """Area means along an axis that gets coarser, then interpolation along one that does not."""
        averaged = [resampling == "average" or axis.scale > 1 + 1e-9 for axis in (rows, columns)]
        if all(averaged):
            return self._averager(rows.edges(), columns.edges())
        edges = []
        positions = []
        for axis, by_area in zip((rows, columns), averaged, strict=True):
            centres = axis.centres()
            first, end = _reach(centres)
            # Edges that enclose nothing give the kernel its margin.
            edges.append(np.pad(axis.edges(), REACH, "edge") if by_area else np.arange(first, end + 1.0))
            positions.append(np.arange(axis.count) + float(REACH) if by_area else centres - 0.5 - first)
        box = Box(int(edges[0][0]), int(edges[1][0]), int(edges[0][-1]), int(edges[1][-1]))
        patch_of = self._averager(*edges) if any(averaged) else self._copier(box)

        def interpolated(band: int, part: int) -> np.ndarray:
            patch = patch_of(band, part)
            self._extrapolate(patch, box, not averaged[0], not averaged[1])
            values = np.empty((rows.count, columns.count))
            interpolate_grid(patch, *positions, resampling == "cubic", values)
            return values

        return interpolated

    def _extrapolate(self, patch: np.ndarray, box: Box, rows: bool = True, columns: bool = True) -> None:
        """Continue slopes past the raster's edges, so that a plane stays one up to its bounds."""
        if rows:
            continue_slopes(patch, -box.top, self._raster.height - box.top)
        if columns and not self._raster.wrap:
            continue_slopes(patch.T, -box.left, self._raster.width - box.left)

    def points(self, bands: Sequence[int], rows: np.ndarray, columns: np.ndarray, nearest: bool) -> list[SampledCells]:
        """The continuous surface, or with `nearest` the cells themselves, at snapped and wrapped positions."""
        tiling = self._tiles.tiling
        dtype = self._raster.dtype if nearest else np.result_type(self._raster.dtype, np.float64)
        blocks = [SampledCells(np.zeros(len(rows), dtype), np.zeros(len(rows), bool)) for _ in bands]
        order = np.flatnonzero(self.inside(rows, columns))
        homes = tiling.tile_at(rows[order].astype(np.int64), columns[order].astype(np.int64))  # type: ignore[arg-type]
        # NumPy sorts 16-bit keys by radix.
        by_home = np.argsort(np.asarray(homes, np.uint16 if tiling.tiles < 2**16 else np.int64), kind="stable")
        runs = np.split(order[by_home], np.flatnonzero(np.diff(np.asarray(homes)[by_home])) + 1) if len(order) else []
        if self._surface and not nearest:
            runs = [run[start : start + FIELD_POINTS] for run in runs for start in range(0, len(run), FIELD_POINTS)]

        def sample(job: tuple[np.ndarray, list[int]]) -> None:
            run, positions = job
            found = self._points_in_tile([bands[at] for at in positions], rows[run], columns[run], nearest)
            for at, cells in zip(positions, found, strict=True):
                blocks[at].values[run], blocks[at].valid[run] = cells

        def needed_tiles() -> Iterator[int]:
            for run in runs:
                (top, bottom) = _reach(rows[run])
                (left, right) = _reach(columns[run])
                home = tiling.box(tiling.tile_at(int(rows[run[0]]), int(columns[run[0]])))
                box = home if nearest else Box(top, left, bottom, right)
                yield from (overlap.tile for overlap in self._tiles.overlaps(box, wrap=True))

        with self._tiles.expecting(needed_tiles, bands):
            list(ordered_map(sample, itertools.product(runs, self._band_groups(bands)), self._threads))
        return blocks

    def _points_in_tile(
        self, bands: Sequence[int], rows: np.ndarray, columns: np.ndarray, nearest: bool
    ) -> Iterator[SampledCells]:
        tile = self._tiles.tiling.tile_at(int(rows[0]), int(columns[0]))
        home = self._tiles.tiling.box(tile)
        index = (rows.astype(np.intp) - home.top, columns.astype(np.intp) - home.left)
        field_values = self._surface.values(rows, columns) if self._surface and not nearest else None
        (top, bottom) = _reach(rows)
        (left, right) = _reach(columns)
        box = Box(top, left, bottom, right)
        patch_of = None
        everywhere = np.ones(len(rows), bool)
        for band in bands:
            if nearest or self._raster.bands[band].discrete:
                found = self._tiles.cells(tile, band, index)
                yield SampledCells(found.cells, found.valid())
            elif field_values is not None:
                usable = (
                    self._tiles.cells(tile, band, index, validity_only=True).usable()
                    if self._has_holes(band)
                    else everywhere
                )
                yield self._finish(band, field_values[self._planes(band)], usable)
            else:
                patch_of = patch_of or self._copier(box)
                parts = np.empty((self._raster.parts, len(rows)))
                for part, values in enumerate(parts):
                    self._extrapolate(patch := patch_of(band, part), box)
                    interpolate_points(patch, rows - (0.5 + top), columns - (0.5 + left), True, values)
                yield self._finish(band, parts, everywhere)


def _reach(positions: np.ndarray) -> tuple[int, int]:
    """The cells that interpolation at these positions reads."""
    return int(np.floor(positions.min() - 0.5)) - 1, int(np.floor(positions.max() - 0.5)) + 1 + REACH


def continue_slopes(patch: np.ndarray, first: int, end: int) -> None:
    """Fill the rows just outside `first` to `end`."""
    for edge, outward in ((first, -1), (end - 1, 1)):
        if 0 <= edge < len(patch) and 0 <= edge + outward < len(patch):
            inner = edge - outward if end - first > 1 and 0 <= edge - outward < len(patch) else edge
            with np.errstate(all="ignore"):
                rise = patch[edge] - patch[inner]
                for row in range(edge + outward, edge + outward * (REACH + 1), outward):
                    if 0 <= row < len(patch):
                        patch[row] = patch[row - outward] + rise

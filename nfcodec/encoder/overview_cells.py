"""The cells of a raster's overviews, made as its chunks stream past.

An overview covers the raster's exact extent, as GDAL assumes, so its cells are seldom whole numbers of the raster's.
"""

import tempfile
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.layout import choose_layout
from nfcodec.encoder.source import Source
from nfcodec.format.header import Band, Raster
from nfcodec.format.tiling import Box, Tiling
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.axes import Axis
from nfcodec.reader.render import store
from nfcodec.reader.resampling import add_areas, find_modes
from nfcodec.reader.sampler import SampledCells

FIRST_FACTOR = 8  # Finer overviews would add a sixth to a half of the file, and the tiles give them quickly.
MIN_CELLS = 16_000_000  # In a band. A smaller raster decodes whole in a fraction of a second.


def overview_rasters(raster: Raster) -> list[Raster]:
    """From the finest to the first that is one tile. They hold no more of the description than validity needs."""
    bands = [Band(nodata=band.nodata, mask=band.mask) for band in raster.bands]
    rasters: list[Raster] = []
    while not rasters or Tiling(rasters[-1].height, rasters[-1].width, choose_layout(rasters[-1]).tile).tiles > 1:
        height, width = raster.reduced_shape(FIRST_FACTOR << len(rasters))
        rasters.append(Raster(width, height, raster.dtype, bands, 3))
    return rasters


class Contribution(NamedTuple):
    """What some planes of one tile add to one overview."""

    box: Box  # In the overview.
    values: np.ndarray  # (planes, rows, columns): sums, or in an exact plane the commonest value.
    areas: np.ndarray  # Those of the cells that were summed, or that have that value.


def _edges(start: int, stop: int, size: int, overview_size: int) -> tuple[int, np.ndarray]:
    """The first overview cell that meets a span of the raster, and the edges of all that do, counted from `start`."""
    first = start * overview_size // size
    end = -(-stop * overview_size // size)
    return first, Axis(0, size / overview_size, end - first, first).edges() - start


def _is_classes(raster: Raster, plane: int) -> bool:
    return plane < raster.data_planes and raster.is_exact(plane)


def contributions(
    raster: Raster, overviews: list[Raster], box: Box, planes: range, cells: list[MaskedCells]
) -> list[Contribution]:
    """For each overview. `cells` are those of `planes` in `box`."""
    numbers = [plane.numbers() for plane in cells] if overviews else []
    found = []
    for overview in overviews:
        top, row_edges = _edges(box.top, box.bottom, raster.height, overview.height)
        left, column_edges = _edges(box.left, box.right, raster.width, overview.width)
        target = Box(top, left, top + len(row_edges) - 1, left + len(column_edges) - 1)
        values, areas = np.zeros((2, len(planes), *target.shape))
        for position, plane in enumerate(planes):
            reduce = find_modes if _is_classes(raster, plane) else add_areas
            reduce(numbers[position], row_edges, column_edges, values[position], areas[position])
        found.append(Contribution(target, values, areas))
    return found


class OverviewSource(Source):
    """Gathers one overview in a temporary file. Only the rows that the current tiles touch are in memory."""

    name = "an overview"

    def __init__(self, base: Raster, overview: Raster, folder: str | None) -> None:
        self.raster = overview
        self._base = base
        shape = (overview.height, overview.width)
        self._planes = []
        for count, dtype in ((base.data_planes, base.plane_type(0)), (base.planes - base.data_planes, np.uint8)):
            with tempfile.TemporaryFile(dir=folder) as file:
                # Writing it now finds a full disk as an error. Through the mapping, that would be a signal.
                for _ in range(count * shape[0]):
                    file.write(bytes(shape[1] * np.dtype(dtype).itemsize))
                file.flush()
                self._planes += list(np.memmap(file, dtype, "r+", shape=(count, *shape))) if count else []
        self._top = 0
        self._values = np.zeros((base.planes, 0, overview.width))
        self._areas = self._values.copy()

    def add(self, planes: range, contribution: Contribution) -> None:
        """Tiles must come in the file's order."""
        box = contribution.box
        self.finish_rows(box.top)
        if (missing := box.bottom - self._top - self._values.shape[1]) > 0:
            self._values, self._areas = (
                np.pad(rows, ((0, 0), (0, missing), (0, 0))) for rows in (self._values, self._areas)
            )
        place = np.s_[box.top - self._top : box.bottom - self._top, box.left : box.right]
        for plane, values, areas in zip(planes, contribution.values, contribution.areas, strict=True):
            if _is_classes(self._base, plane):
                commoner = areas > self._areas[plane][place]
                self._values[plane][place][commoner] = values[commoner]
                self._areas[plane][place][commoner] = areas[commoner]
            else:
                with np.errstate(all="ignore"):
                    self._values[plane][place] += values
                self._areas[plane][place] += areas

    def finish_rows(self, end: int) -> None:
        """Store the rows before `end`, which no later tile touches."""
        if not (count := end - self._top):
            return
        base = self._base
        for plane, cells in enumerate(self._planes):
            values = self._values[plane, :count]
            areas = self._areas[plane, :count]
            if plane >= base.data_planes:
                cells[self._top : end] = (values > 0) * np.uint8(255)
                continue
            with np.errstate(all="ignore"):
                values = values if _is_classes(base, plane) else values / areas
            nodata = None if base.bit_coded else base.bands[plane // base.parts].nodata_value
            store(SampledCells(values, (areas > 0) & np.isfinite(values)), cells[self._top : end], nodata)
        self._values = self._values[:, count:]
        self._areas = self._areas[:, count:]
        self._top = end

    def read(self, planes: range, box: Box) -> list[MaskedCells]:
        place = np.s_[box.top : box.bottom, box.left : box.right]
        found = []
        for plane in planes:
            band = self.raster.bands[plane // self.raster.parts] if plane < self.raster.data_planes else Band()
            band = replace(band, nodata=None) if self.raster.bit_coded else band
            mask = None if band.mask is None else np.array(self._planes[band.mask][place])
            found.append(MaskedCells(np.array(self._planes[plane][place]), band.nodata_value, mask))
        return found


class OverviewCells:
    """All of a raster's overviews."""

    def __init__(self, raster: Raster, overviews: list[Raster], folder: str | None) -> None:
        self.sources = [OverviewSource(raster, overview, folder) for overview in overviews]

    def add(self, planes: range, found: list[Contribution]) -> None:
        for source, contribution in zip(self.sources, found, strict=True):
            source.add(planes, contribution)

    def finished(self) -> list[OverviewSource]:
        for source in self.sources:
            source.finish_rows(source.raster.height)
        return self.sources

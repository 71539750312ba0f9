"""Reprojection, through GDAL's warper."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from msgspec.structs import replace
from rasterio.enums import Resampling
from rasterio.transform import from_gcps
from rasterio.vrt import WarpedVRT

from nfcodec.errors import OptionError
from nfcodec.format.header import Band
from nfcodec.format.tiling import Box
from nfcodec.gdal.export.grids import OutputGrid, check_reprojection, source_crs
from nfcodec.gdal.export.writing import CellSource
from nfcodec.gdal.geotiff import BLOCK, Validity
from nfcodec.gdal.virtual.file import TiffFile
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.raster.crs import centred_on, full_turn, horizontal_part, seam_shifts, transform_points
from nfcodec.raster.georeferencing import window_of
from nfcodec.reader.axes import Axis
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import Rendered, render, store
from nfcodec.reader.sampler import SampledCells
from nfcodec.runtime.interrupts import gdal_callback, guarding_callbacks

WARPED_CELLS = 2**21  # In one block of the bands that are warped together. A few such must fit in GDAL's cache.
MAX_BANDS_READ_AHEAD = 4
INTERPOLATING = (Resampling.bilinear, Resampling.cubic, Resampling.cubic_spline, Resampling.lanczos)


def _cells_covered(reader: Reader, grid: OutputGrid) -> np.ndarray:
    """How many of the raster's cells a cell of the grid covers, at places all over the grid."""
    columns, rows = np.meshgrid(*(np.linspace(0.05, 0.95, 10) * side for side in (grid.width, grid.height)))
    corners = grid.transform @ (np.add.outer([0, 1, 0], columns.ravel()), np.add.outer([0, 0, 1], rows.ravel()))
    xs, ys = (moved.reshape(3, -1) for moved in transform_points(grid.crs, source_crs(reader), *map(np.ravel, corners)))
    with np.errstate(invalid="ignore"):
        areas = np.abs((xs[1] - xs[0]) * (ys[2] - ys[0]) - (xs[2] - xs[0]) * (ys[1] - ys[0]))
    cell = abs((reader.transform if reader.crs else from_gcps(reader.gcps[0])).determinant)
    return np.asarray(areas[~np.isnan(areas)] / cell)


def _is_coarser(reader: Reader, grid: OutputGrid) -> bool:
    """Whether a typical cell of the grid covers several of the raster's."""
    covered = _cells_covered(reader, grid)
    return bool(2 * np.count_nonzero(covered > 1.5) > len(covered))


def _overview_factor(reader: Reader, grid: OutputGrid) -> int:
    """The coarsest overview that is fine enough for all of the grid."""
    if not reader.overviews(1):
        return 1
    fewest = min(_cells_covered(reader, grid), default=0)
    return max((factor for factor in reader.overviews(1) if factor**2 <= fewest), default=1)


def _source_places(reader: Reader, grid: OutputGrid, transform: Affine) -> list[dict[str, Any]]:
    """The raster's CRS and transform, in a form in which GDAL finds longitudes on the raster's side of 180 degrees."""
    crs = horizontal_part(source_crs(reader))
    if not reader.crs:
        return [{"src_crs": crs}]
    if not crs.is_geographic:
        # The part that runs on past a cylindrical map's seam is found in a copy one world away.
        shifts = [0.0, *seam_shifts(crs, reader.bounds.left, reader.bounds.right)]
        return [{"src_crs": crs, "src_transform": Affine.translation(shift, 0) @ transform} for shift in shifts]
    half_turn = full_turn(crs) / 2
    left, _, right, _ = reader.bounds
    longitudes = [left, right]
    if grid.crs.is_geographic:
        longitudes += [grid.transform.c, (grid.transform @ (grid.width, grid.height))[0]]
    if max(map(abs, longitudes)) <= half_turn:
        return [{"src_crs": crs}]
    centred, to_centred = centred_on(crs, (left + right) / 2)
    return [{"src_crs": centred, "src_transform": to_centred @ transform}]


def _method(reader: Reader, grid: OutputGrid, name: str | None) -> Any:
    if name is None:
        # GDAL's average of a cell that straddles a global raster's edge spans the whole row. Its bilinear
        # kernel widens on a coarser grid, and stays local.
        coarser = Resampling.bilinear if reader.tiles.raster.wrap else Resampling.average
        return coarser if _is_coarser(reader, grid) else Resampling.cubic
    names = [name for name in Resampling.__members__ if name not in ("gauss", "sum")]
    if name not in names:
        raise OptionError(f"`resampling` must be one of {', '.join(names)}, not {name!r}")
    return Resampling[name]


class _Warps:
    """GDAL warps all the bands of a dataset at once, so each set of bands is a dataset of its own."""

    def __init__(self, reader: Reader, grid: OutputGrid, stack: ExitStack) -> None:
        self._reader = reader
        self._grid = grid
        self._stack = stack
        self._factors = [factor] if (factor := _overview_factor(reader, grid)) > 1 else []
        self._working = np.result_type(reader.tiles.raster.dtype, np.float32)
        self._files: list[TiffFile] = []
        self._vrts: dict[tuple[tuple[int, ...], Any], list[Any]] = {}

    def _open(self, bands: tuple[int, ...], method: Any) -> list[Any]:
        reader = self._reader
        # GDAL gets floats with NaN for every cell that it must not use, whatever marks them in the file.
        plain = replace(
            reader.tiles.raster, dtype=self._working.name, bands=[Band() for _ in bands], tags={}, variable=None
        )

        def fetch(positions: Sequence[int], rows: Axis, columns: Axis, is_mask: bool, threads: int) -> np.ndarray:
            options: dict[str, Any] = {"resampling": "average", "validity": True, "use_overviews": True}
            values, valid = render(
                reader.tiles, [bands[at] for at in positions], rows, columns, threads=threads, **options
            )
            return np.where(valid & np.isfinite(values), values, np.nan).astype(self._working)

        tiff = VirtualTiff(plain, Validity(np.nan, "none"), fetch, self._factors)

        @gdal_callback
        def opener(path: str, mode: str = "rb") -> TiffFile:
            if path != "cells.tif":
                raise FileNotFoundError(path)
            self._files.append(TiffFile(tiff, reader.threads, reads_ahead=len(bands) <= MAX_BANDS_READ_AHEAD))
            return self._files[-1]

        keep = self._stack.enter_context
        source = keep(rasterio.open("cells.tif", opener=opener, overview_level=0 if self._factors else None))
        options = {**self._grid._asdict(), "nodata": np.nan, "tolerance": 0.01, "UNIFIED_SRC_NODATA": "NO"}
        places = _source_places(reader, self._grid, source.transform)
        return [keep(WarpedVRT(source, resampling=method, **place, **options)) for place in places]

    def read(self, bands: tuple[int, ...], method: Any, box: Box) -> np.ndarray:
        found = self._warp(bands, method, box)
        tiles = self._reader.tiles
        has_holes = any(tiles.planes[band * tiles.raster.parts].holes for band in bands)
        if len(bands) > 1 and has_holes and method in INTERPOLATING:
            # With several bands, GDAL fills the rim of each one's holes.
            found[np.isnan(self._warp(bands, Resampling.nearest, box))] = np.nan
        return found

    def _warp(self, bands: tuple[int, ...], method: Any, box: Box) -> np.ndarray:
        if (bands, method) not in self._vrts:
            self._vrts[bands, method] = self._open(bands, method)
        try:
            copies = (vrt.read(window=window_of(box)) for vrt in self._vrts[bands, method])
            return np.asarray(reduce(lambda first, other: np.where(np.isnan(first), other, first), copies))
        finally:
            for file in self._files:
                if file.error:
                    raise file.error


@contextmanager
def warper(reader: Reader, grid: OutputGrid, resampling: str | None, dtype: np.dtype) -> Iterator[CellSource]:
    """Gives the cells of any box of `grid`."""
    check_reprojection(reader, grid.crs)
    reader.check_transform()
    tiles = reader.tiles
    raster = tiles.raster
    method = _method(reader, grid, resampling)
    methods = [Resampling.nearest if band.discrete and method != Resampling.mode else method for band in raster.bands]
    block_cells = max(min(side.height, BLOCK) * min(side.width, BLOCK) for side in (raster, grid))
    together = max(WARPED_CELLS // block_cells, 1)
    overlaps = False

    def cells(bands: range, box: Box) -> Rendered:
        nonlocal overlaps
        values = np.empty((len(bands), *box.shape), dtype)
        valid = np.empty((len(bands), *box.shape), bool)
        for (_, band_method), run in groupby(bands, lambda band: ((band - bands.start) // together, methods[band])):
            alike = tuple(run)
            for band, found in zip(alike, warps.read(alike, band_method, box), strict=True):
                if raster.parts == 1 and not raster.bit_coded and (span := tiles.value_range(band)):
                    found.clip(*span, out=found)
                valid[at := band - bands.start] = ~np.isnan(found)
                store(SampledCells(found, valid[at]), values[at], reader.nodatavals[band])
        overlaps |= bool(valid.any())
        return Rendered(values, valid)

    # Without the check, cells outside a world map's outline wrap around, and mislead the rows' interpolation.
    with guarding_callbacks(), rasterio.Env(CHECK_WITH_INVERT_PROJ=raster.wrap > 0), ExitStack() as stack:
        warps = _Warps(reader, grid, stack)
        yield cells
    if not overlaps:
        raise OptionError("no valid cell falls on the output's grid; `bounds` are in the output's CRS")

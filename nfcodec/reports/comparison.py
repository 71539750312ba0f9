"""`compare`: what a .nfz lost against its source, measured on every cell."""

import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nfcodec.container.origins import Location
from nfcodec.encoding.settings import check_options, is_number
from nfcodec.encoding.tally import Tally, distances
from nfcodec.errors import OptionError
from nfcodec.parallel import Progress, no_progress
from nfcodec.rasters.metadata import area_weights
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import box_axes, render
from nfcodec.reports.figures import figure_file
from nfcodec.reports.overview import Overview
from nfcodec.reports.pairing import Pair, map_pairs, open_matching
from nfcodec.reports.terrain import cell_sizes, pits, slope_degrees


@dataclass(frozen=True)
class Comparison:
    """Over the cells that are valid in both, in stored values."""

    ratio: float
    cells: int
    rmse: float
    weighted_rmse: float | None  # By area, on a longitude/latitude grid.
    mean_error: float  # Of the absolute error.
    bias: float  # The mean of decoded less source.
    max_error: float
    psnr: float | None  # In dB, against the source's range. None if there is no error.
    slope_rmse: float  # In degrees.
    new_pits: int  # Cells lower than all eight neighbours that were not so before.
    sea_level_changes: int  # Cells that changed between below, on and above sea level.
    mask_changes: int
    worst: dict[str, int]  # The band, row and column of the largest error.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class _Sums(NamedTuple):
    absolute: float
    signed: float
    slope_squares: float
    slopes: float
    new_pits: float
    sea_level_changes: float
    mask_changes: float


def _count(where: np.ndarray) -> int:
    return int(np.count_nonzero(where))


class _Measurer:
    def __init__(self, reader: Reader, sea_level: float, overview: Overview | None) -> None:
        self._tiles, self._sea_level, self._overview = reader.tiles, sea_level, overview
        self._cell_sizes, self.by_area = cell_sizes(reader.tiles.raster), area_weights(reader.tiles.raster)

    def __call__(self, pair: Pair) -> tuple[Tally, _Sums, tuple[float, int, int, int]]:
        box, band = self._tiles.tiling.box(pair.tile), self._tiles.raster.bands[pair.band]
        inside = box.within(pair.box)
        values, valid = render(self._tiles, [pair.band], *box_axes(pair.box), threads=1, validity=True)
        assert valid is not None
        usable = pair.source.usable() & valid[0] & np.isfinite(values[0])
        with np.errstate(all="ignore"):
            # A complex band's shape is that of its magnitude.
            before, after = (
                np.where(usable, (abs(c) if c.dtype.kind == "c" else c).astype(np.float64), np.nan)
                for c in (pair.source.cells, values[0])
            )
            apart = np.where(usable, distances(pair.source.cells, values[0]), 0)[inside]
            cell = self._cell_sizes(np.arange(pair.box.top + 1, pair.box.bottom - 1) + 0.5)
            slopes = slope_degrees(after * band.scale, cell) - slope_degrees(before * band.scale, cell)
            sums = _Sums(
                apart.sum(),
                np.nansum((after - before)[inside]),
                np.nansum(slopes**2),
                _count(slopes == slopes),
                _count(pits(after) & ~pits(before)),
                _count(
                    (np.sign(after - self._sea_level) != np.sign(before - self._sea_level))[inside] & usable[inside]
                ),
                _count((pair.source.valid() != valid[0])[inside]),
            )
        if self._overview and pair.band == 0:
            self._overview.add(box, before[inside], after[inside])
        weights = self.by_area(box) if self.by_area else np.ones(box.shape[0])
        row, column = np.unravel_index(apart.argmax(), apart.shape)
        tally = Tally.of_distances(before[inside], apart, usable[inside], weights)
        return tally, sums, (tally.max_error, pair.band + 1, int(box.top + row), int(box.left + column))


def compare(
    raster: Any,
    src: Location,
    *,
    plot: str | os.PathLike[str] | None = None,
    view: float | None = None,
    sea_level: float = 0.0,
    variable: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Comparison:
    """Compare a raster with the .nfz made from it. `plot` draws band 1; `view` is the longitude that globes face."""
    sea_level = check_options({"sea_level": sea_level}).sea_level or 0.0
    if view is not None and not (is_number(view) and math.isfinite(view)):
        raise OptionError(f"--view must be a longitude, not {view!r}")
    with Reader(src, threads=threads) as reader:
        container = reader.tiles.decoder.container
        with (
            open_matching(raster, container, variable) as source,
            figure_file(plot, [*source.files, Path(reader.name)], overwrite) as figure,
        ):
            overview = Overview(container.header) if figure else None
            measure = _Measurer(reader, sea_level, overview)
            errors, totals, worst = Tally(), np.zeros(len(_Sums._fields)), (-1.0, 1, 0, 0)
            for tally, own, place in map_pairs(measure, source, reader.tiles, 1, reader.threads, progress):
                errors, totals, worst = errors + tally, totals + own, place if place[0] > worst[0] else worst
            sums, cells = _Sums(*totals.tolist()), max(errors.cells, 1)
            result = Comparison(
                ratio=source.raster.raw_bytes / container.size,
                cells=errors.cells,
                rmse=errors.rmse,
                weighted_rmse=errors.weighted_rmse if measure.by_area else None,
                mean_error=sums.absolute / cells,
                bias=sums.signed / cells,
                max_error=errors.max_error,
                psnr=20 * math.log10((errors.high - errors.low) / errors.rmse)
                if errors.rmse and errors.high > errors.low
                else None,
                slope_rmse=math.sqrt(sums.slope_squares / max(sums.slopes, 1)),
                new_pits=int(sums.new_pits),
                sea_level_changes=int(sums.sea_level_changes),
                mask_changes=int(sums.mask_changes),
                worst=dict(zip(("band", "row", "column"), worst[1:], strict=True)),
            )
            if overview:
                from nfcodec.reports.maps import draw_comparison

                draw_comparison(figure, source, reader, overview, result, sea_level, view)
    return result

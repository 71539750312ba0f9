"""`compare`: what a .nfz lost against its source, measured on every cell."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nfcodec.analysis.pairing import Pair, map_pairs, open_matching
from nfcodec.analysis.plots.figures import figure_file
from nfcodec.analysis.plots.preview import Preview
from nfcodec.analysis.results import Comparison, WorstCell
from nfcodec.analysis.terrain import cell_sizes, pits, slope_degrees, spikes
from nfcodec.api.sources import RasterSource
from nfcodec.encoder.error_stats import ErrorStats, distances
from nfcodec.encoder.options import check_options, is_number
from nfcodec.errors import OptionError
from nfcodec.io.byte_sources import Location
from nfcodec.raster.georeferencing import Latitudes, row_areas
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import box_axes, render
from nfcodec.runtime.progress import Progress, no_progress


class _Sums(NamedTuple):
    absolute: float
    signed: float
    slope_squares: float
    slopes: float
    new_pits: float
    spikes: float
    source_spikes: float
    sea_level_changes: float
    mask_changes: float


def _count(where: np.ndarray) -> int:
    return int(np.count_nonzero(where))


def _heights(cells: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """A complex band's shape is that of its magnitude."""
    return np.where(usable, (abs(cells) if cells.dtype.kind == "c" else cells).astype(np.float64), np.nan)


class _Measurer:
    def __init__(self, reader: Reader, sea_level: float, preview: Preview | None) -> None:
        self._tiles = reader.tiles
        self._sea_level = sea_level
        self._preview = preview
        notes = reader.file.header.notes
        self._spike_height = (notes.bound or notes.max_error) / 2
        self._cell_sizes = cell_sizes(reader.tiles.raster)
        self.latitudes = Latitudes.of(reader.tiles.raster)

    def __call__(self, pair: Pair) -> tuple[ErrorStats, _Sums, tuple[float, int, int, int]]:
        """Its arrays are (bands, rows, columns)."""
        box = self._tiles.tiling.box(pair.tile)
        inside = (slice(None), *box.within(pair.box))
        scales = np.array([self._tiles.raster.bands[band].scale for band in pair.bands])[:, None, None]
        decoded, valid = render(self._tiles, pair.bands, *box_axes(pair.box), threads=1, validity=True)
        assert valid is not None
        cells = np.array([source.cells for source in pair.sources])
        source_valid = np.array([source.valid() for source in pair.sources])
        usable = np.array([source.usable() for source in pair.sources]) & valid & np.isfinite(decoded)
        with np.errstate(all="ignore"):
            before = _heights(cells, usable)
            after = _heights(decoded, usable)
            apart = np.where(usable, distances(cells, decoded), 0)[inside]
            cell = self._cell_sizes(np.arange(pair.box.top + 1, pair.box.bottom - 1) + 0.5)
            slopes = slope_degrees(after * scales, cell) - slope_degrees(before * scales, cell)
            changes_side = np.sign(after - self._sea_level) != np.sign(before - self._sea_level)
            sums = _Sums(
                absolute=apart.sum(),
                signed=np.nansum((after - before)[inside]),
                slope_squares=np.nansum(slopes**2),
                slopes=_count(slopes == slopes),
                new_pits=_count(pits(after) & ~pits(before)),
                spikes=_count(spikes(after, self._spike_height)),
                source_spikes=_count(spikes(before, self._spike_height)),
                sea_level_changes=_count((changes_side & usable)[inside]),
                mask_changes=_count((source_valid != valid)[inside]),
            )
        if self._preview and pair.bands[0] == 0:
            self._preview.add(box, before[inside][0], after[inside][0])
        band, row, column = map(int, np.unravel_index(apart.argmax(), apart.shape))
        areas = row_areas(self.latitudes, box)
        areas = None if areas is None else np.tile(areas, len(pair.bands))
        stats = ErrorStats.of_distances(np.concatenate(apart), np.concatenate(usable[inside]), areas)
        stats = stats.with_range(before[inside], usable[inside])
        return stats, sums, (stats.max_error, pair.bands[band] + 1, box.top + row, box.left + column)


def compare(
    raster: RasterSource,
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
    """Compare a raster with the .nfz made from it.

    Args:
        raster: A path or URL that GDAL reads, an open rasterio dataset, or an open .nfz.
        src: The .nfz: a path, a URL, a binary file object or bytes.
        plot: A PNG, JPEG, SVG or PDF file to draw band 1 into.
        view: The longitude that a global raster's globes face.
        sea_level: For the picture's colours, and for counting the cells that change sides.
        variable: The variable or page of the raster, if it has several.
        threads: Cores to use. By default it is all.
        overwrite: Whether to replace an existing picture.
        progress: Called with a stage's name, the work done and the work in all.
    """
    sea_level = check_options({"sea_level": sea_level})["sea_level"] or 0.0
    if view is not None and not (is_number(view) and math.isfinite(view)):
        raise OptionError(f"`view` must be a longitude, not {view!r}")
    with Reader(src, threads=threads) as reader:
        file = reader.file
        with (
            open_matching(raster, file, variable) as source,
            figure_file(plot, [*source.files, Path(reader.name)], overwrite) as figure,
        ):
            preview = Preview(file.header) if figure else None
            measure = _Measurer(reader, sea_level, preview)
            errors = ErrorStats()
            totals = np.zeros(len(_Sums._fields))
            worst = (-1.0, 1, 0, 0)
            for stats, tile_sums, place in map_pairs(measure, source, reader.tiles, 1, reader.threads, progress):
                errors = errors + stats
                totals = totals + tile_sums
                worst = place if place[0] > worst[0] else worst
            sums = _Sums(*totals.tolist())
            cells = max(errors.cells, 1)
            result = Comparison(
                ratio=source.raster.raw_bytes / file.size,
                cells=errors.cells,
                rmse=errors.rmse,
                weighted_rmse=errors.weighted_rmse if measure.latitudes else None,
                mean_error=sums.absolute / cells,
                bias=sums.signed / cells,
                max_error=errors.max_error,
                psnr=20 * math.log10((errors.high - errors.low) / errors.rmse)
                if errors.rmse and errors.high > errors.low
                else None,
                slope_rmse=math.sqrt(sums.slope_squares / max(sums.slopes, 1)),
                new_pits=int(sums.new_pits),
                spikes=int(sums.spikes),
                source_spikes=int(sums.source_spikes),
                sea_level_changes=int(sums.sea_level_changes),
                mask_changes=int(sums.mask_changes),
                worst=WorstCell(band=worst[1], row=worst[2], column=worst[3]),
            )
            if preview:
                from nfcodec.analysis.plots.maps import draw_comparison

                draw_comparison(figure, source, reader, preview, result, sea_level, view)
    return result

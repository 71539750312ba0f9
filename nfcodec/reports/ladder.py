"""`sweep`: size against error over a ladder of bounds, beside GeoTIFF with LERC."""

import math
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from nfcodec.cells.validity import fits
from nfcodec.container.header import Band, Raster
from nfcodec.container.report import Report, info
from nfcodec.encoding.api import encode_source
from nfcodec.encoding.layout import modelled_groups
from nfcodec.encoding.settings import check_options
from nfcodec.encoding.survey import survey
from nfcodec.export.geotiff import create, predictor_for
from nfcodec.parallel import Progress, no_progress, ordered_map, reported
from nfcodec.rasters.source import Source
from nfcodec.reading.reader_source import open_source
from nfcodec.reports.figures import figure_file
from nfcodec.reports.mosaic import Mosaic, SampledRaster

SAMPLE_CELLS = 4_200_000
RUNGS = 8


@dataclass(frozen=True)
class Rung:
    max_error: float  # The bound; 0 is lossless.
    bytes: int
    ratio: float
    bits_per_cell: float
    rmse: float
    geotiff_bytes: int  # The smaller of LERC_ZSTD at this bound and lossless ZSTD.


@dataclass(frozen=True)
class Sweep:
    path: str
    sampled: bool  # Whether sizes are scaled up from sampled tiles.
    rows: list[Rung]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def bounds_for(source: Source) -> list[float]:
    """Round bounds, from well under the raster's roughness to well over it."""
    raster, bends = source.raster, []
    if not (groups := modelled_groups(raster)):
        return [0.0]
    for _, (piece,) in survey(source, groups[0][:1], 2**20).windows:
        numbers = piece.numbers()
        with np.errstate(all="ignore"):
            found = np.abs(np.diff(numbers, 2, axis=int(numbers.shape[1] > 2)))
        bends.append(found[(found > 0) & (found < 1e300)])
    if not sum(map(len, bends)):
        return [0.0]
    lowest = float(np.median(np.concatenate(bends))) / 12
    lowest = max(lowest, 1.0) if raster.plane_type(0).kind != "f" else max(lowest, 1e-300)
    decade = math.floor(math.log10(lowest))
    bounds = [float(f"{digit}e{power}") for power in range(decade, decade + 5) for digit in (1, 2, 5)]
    return [0.0, *[bound for bound in bounds if bound >= lowest][:RUNGS]]


def _geotiff_bytes(sample: Mosaic, bound: float) -> int:
    """With LERC_ZSTD at `bound`, or for 0 with ZSTD and a predictor."""
    cells, nodata = sample.cells, sample.raster.bands[0].nodata_value
    raster = Raster(cells.shape[2], cells.shape[1], cells.dtype.name, [Band() for _ in cells], 3)  # type: ignore[arg-type]
    lerc = bound and cells.dtype.name not in ("int64", "uint64", "complex64", "complex128")
    method = (
        {"compress": "lerc_zstd", "max_z_error": bound}
        if lerc
        else {"compress": "zstd", "predictor": predictor_for(raster)}
    )
    with MemoryFile() as memory:
        with create(memory.name, raster, nodata if fits(nodata, cells.dtype) else None, **method) as dataset:
            dataset.write(cells)
        return len(memory)


def sweep(
    raster: Any,
    *,
    effort: int = 1,
    nodata: float | None = None,
    variable: str | None = None,
    threads: int | None = None,
    plot: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Sweep:
    """Encode a raster, or sampled tiles of a large one, losslessly and at bounds that suit it."""
    settings = check_options({"effort": effort, "nodata": nodata, "threads": threads})
    with open_source(raster, variable, settings.nodata) as whole, figure_file(plot, whole.files, overwrite) as figure:
        sampled = SampledRaster(whole, SAMPLE_CELLS)
        sample = sampled.mosaic
        bounds = bounds_for(sample)
        lossless = _geotiff_bytes(sample, 0)

        def encoded(source: Source, bound: float) -> Report:
            return info(encode_source(source, replace(settings, max_error=bound, nodata=None, threads=1)))

        constant_bytes = constant_geotiff_bytes = 0.0
        if sampled.constant_tiles >= 1:
            one, two = sample.constant(1), sample.constant(2)
            constant_bytes = sampled.constant_tiles * (encoded(one, 0).corrections_bytes + 1)
            constant_geotiff_bytes = sampled.constant_tiles * (_geotiff_bytes(two, 0) - _geotiff_bytes(one, 0))

        def rung(bound: float) -> Rung:
            report = encoded(sample, bound)
            size = report.bytes + round(report.corrections_bytes * (sampled.size_scale - 1) + constant_bytes)
            rival = min(lossless, _geotiff_bytes(sample, bound)) if bound else lossless
            return Rung(
                max_error=bound,
                bytes=size,
                ratio=whole.raster.raw_bytes / size,
                bits_per_cell=8 * size / whole.raster.cells,
                rmse=report.rmse * sampled.rmse_scale,
                geotiff_bytes=round(rival * sampled.size_scale + constant_geotiff_bytes),
            )

        rows = reported(ordered_map(rung, bounds, settings.threads), "sweeping", len(bounds), progress)
        result = Sweep(whole.name, sampled.sampled, list(rows))
        whole.check_unchanged()
        if figure:
            from nfcodec.reports.charts import draw_sweep

            draw_sweep(figure, result)
    return result

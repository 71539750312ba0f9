"""`sweep`: size against error over a range of bounds, beside GeoTIFF with LERC."""

from __future__ import annotations

import math
import os

import numpy as np
from rasterio.io import MemoryFile

from nfcodec.analysis.plots.figures import figure_file
from nfcodec.analysis.results import Sweep, SweepRow
from nfcodec.analysis.sampled_raster import RasterInMemory, SampledRaster
from nfcodec.api.sources import RasterSource, open_source
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.layout import choose_layout
from nfcodec.encoder.options import check_options
from nfcodec.encoder.pipeline import encode_to_bytes
from nfcodec.encoder.sampling import sample_windows
from nfcodec.encoder.source import Source
from nfcodec.format.header import Band, Raster
from nfcodec.format.validity import fits
from nfcodec.gdal.geotiff import create, predictor_for
from nfcodec.reader.report import Report, info
from nfcodec.runtime.progress import Progress, no_progress, reported
from nfcodec.runtime.threads import ordered_map, thread_count

SAMPLE_CELLS = 4_200_000
BOUNDS = 8


def bounds_for(source: Source) -> list[float]:
    """Round bounds, from well under the raster's roughness to well over it."""
    raster = source.raster
    bends = []
    if not (groups := choose_layout(raster).modelled_groups):
        return [0.0]
    # The first band of a stack may be empty.
    planes = [plane for group in groups for plane in group]
    probed = sorted({*planes[:2], planes[len(planes) // 2], planes[-1]})
    windows = (window for plane in probed for window in sample_windows(source, range(plane, plane + 1), 2**20).windows)
    for _, (plane,) in windows:
        numbers = plane.numbers()
        with np.errstate(all="ignore"):
            found = np.abs(np.diff(numbers, 2, axis=int(numbers.shape[1] > 2)))
        bends.append(found[(found > 0) & (found < 1e300)])
    if not sum(map(len, bends)):
        return [0.0]
    lowest = float(np.median(np.concatenate(bends))) / 12
    lowest = max(lowest, 1.0) if raster.plane_type(0).kind != "f" else max(lowest, 1e-300)
    decade = math.floor(math.log10(lowest))
    bounds = [float(f"{digit}e{power}") for power in range(decade, decade + 5) for digit in (1, 2, 5)]
    return [0.0, *[bound for bound in bounds if bound >= lowest][:BOUNDS]]


def _geotiff_bytes(sample: RasterInMemory, bound: float) -> int:
    """With LERC_ZSTD at `bound`, or for 0 with ZSTD and a predictor."""
    cells = sample.cells
    nodata = sample.raster.bands[0].nodata_value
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
    raster: RasterSource,
    *,
    effort: int = 1,
    nodata: float | None = None,
    variable: str | None = None,
    threads: int | None = None,
    plot: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> Sweep:
    """Encode a raster, or sampled tiles of a large one, losslessly and at bounds that suit it.

    Args:
        raster: A path or URL that GDAL reads, an open rasterio dataset, or an open .nfz.
        effort: As for `compress`.
        nodata: Declare this value to be nodata.
        variable: The variable or page of the raster, if it has several.
        threads: Cores to use. By default it is all.
        plot: A PNG, JPEG, SVG or PDF file to draw size against error into.
        overwrite: Whether to replace an existing picture.
        progress: Called with a stage's name, the work done and the work in all.
    """
    options = check_options({"effort": effort, "nodata": nodata, "threads": threads})
    with open_source(raster, variable, options["nodata"]) as whole, figure_file(plot, whole.files, overwrite) as figure:
        sampled = SampledRaster(whole, SAMPLE_CELLS)
        sample = sampled.in_memory
        bounds = bounds_for(sample)
        lossless = _geotiff_bytes(sample, 0)

        def encoded(source: Source, bound: float) -> Report:
            return info(
                encode_to_bytes(EncodingJob(source, options | {"max_error": bound, "nodata": None, "threads": 1}))
            )

        constant_bytes = constant_geotiff_bytes = 0.0
        if sampled.constant_tiles >= 1:
            one = sample.constant(1)
            two = sample.constant(2)
            constant_bytes = sampled.constant_tiles * (encoded(one, 0).corrections_bytes + 1)
            constant_geotiff_bytes = sampled.constant_tiles * (_geotiff_bytes(two, 0) - _geotiff_bytes(one, 0))

        def measure(bound: float) -> SweepRow:
            report = encoded(sample, bound)
            size = report.bytes + round(report.corrections_bytes * (sampled.size_scale - 1) + constant_bytes)
            rival = min(lossless, _geotiff_bytes(sample, bound)) if bound else lossless
            return SweepRow(
                max_error=bound,
                bytes=size,
                ratio=whole.raster.raw_bytes / size,
                bits_per_cell=8 * size / whole.raster.cells,
                rmse=report.rmse * sampled.rmse_scale,
                geotiff_bytes=round(rival * sampled.size_scale + constant_geotiff_bytes),
            )

        rows = reported(ordered_map(measure, bounds, thread_count(threads)), "sweeping", len(bounds), progress)
        result = Sweep(whole.name, sampled.sampled, list(rows))
        whole.check_unchanged()
        if figure:
            from nfcodec.analysis.plots.charts import draw_sweep

            draw_sweep(figure, result)
    return result

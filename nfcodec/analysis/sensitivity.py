"""`sensitivity`: what rounding the weights does to a field, for each activation."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import get_args

import numpy as np

from nfcodec.analysis.plots.figures import figure_file
from nfcodec.analysis.results import SensitivityRow
from nfcodec.api.sources import RasterSource, open_source
from nfcodec.encoder.error_stats import root_mean_square
from nfcodec.encoder.field.fitting import FieldFitter
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.options import Options, check_options
from nfcodec.encoder.pipeline import check_can_train
from nfcodec.encoder.weight_rounding import WEIGHT_FORMATS, round_network
from nfcodec.format.limits import Activation
from nfcodec.format.network.weights import pack_network
from nfcodec.runtime.progress import Progress, no_progress

HIDDEN_UNITS = 96
MEASURED_CELLS = 2**18
SHARE_OF_STEPS = 0.35  # Of a field's default, so that all four networks take about as long as one field.


def _rows(fitter: FieldFitter) -> list[SensitivityRow]:
    cells = fitter.points.cells.thinned(MEASURED_CELLS, fitter.rng)
    rows = []
    steps = fitter.job.options["steps"] or int(fitter.default_steps() * SHARE_OF_STEPS)
    overhead = None
    for activation in get_args(Activation):
        fit = fitter.fit(
            replace(fitter.design, activation=activation), "float32", steps, stage=f"training {activation}"
        )
        if overhead is None:
            overhead = fitter.job.encode(fitter.plan(fit, fitter.job.notes())).size - len(pack_network(fit.stored))
        reference = fitter.values(fit.stored.network, fit.frequencies, cells)
        for weights in WEIGHT_FORMATS:
            stored = round_network(fit.stored.network, weights)
            values = fitter.values(stored.network, fit.frequencies, cells)
            size = overhead + len(pack_network(stored))
            drift = np.abs(values - reference)[~np.isnan(reference)]
            row = SensitivityRow(
                activation=activation,
                weights=weights,
                bytes=size,
                ratio=fitter.job.raster.raw_bytes / size,
                rmse=root_mean_square(values - cells.values),
                drift_mean=float(drift.mean()),
                drift_p99=float(np.quantile(drift, 0.99)),
                drift_max=float(drift.max()),
            )
            rows.append(row)
    return rows


def sensitivity(
    raster: RasterSource,
    *,
    layers: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str | None = None,
    nodata: float | None = None,
    variable: str | None = None,
    threads: int | None = None,
    plot: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> list[SensitivityRow]:
    """Train equal networks with relu, gelu, tanh and sine, and round each to the three formats with no tuning.

    Drift is the move of the output against float32. On a large raster, errors are those of a sample of cells.

    Args:
        raster: A path or URL that GDAL reads, an open rasterio dataset, or an open .nfz.
        layers: The number of hidden layers. The default is 4.
        width: Units in each hidden layer. The default is 96.
        steps: Training steps for each activation.
        seed: For training.
        device: Where to train. By default it is cuda if there is one.
        nodata: Declare this value to be nodata.
        variable: The variable or page of the raster, if it has several.
        threads: Cores to use. By default it is all.
        plot: A PNG, JPEG, SVG or PDF file to draw errors and drifts into.
        overwrite: Whether to replace an existing picture.
        progress: Called with a stage's name, the work done and the work in all.
    """
    training: Options = {"steps": steps, "seed": seed, "device": device, "nodata": nodata, "threads": threads}
    options = check_options(
        {"preset": "siren", "layers": layers, "width": HIDDEN_UNITS if width is None else width, **training}
    )
    check_can_train(options)
    with (
        open_source(raster, variable, options["nodata"]) as source,
        figure_file(plot, source.files, overwrite) as figure,
    ):
        rows = _rows(FieldFitter(EncodingJob(source, options, progress)))
        if figure:
            from nfcodec.analysis.plots.charts import draw_sensitivity

            draw_sensitivity(figure, rows, source.name)
    return rows

"""`sensitivity`: what rounding the weights does to a field, for each activation."""

import os
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from nfcodec.container.header import Notes
from nfcodec.encoding.draft import Context, Draft
from nfcodec.encoding.field_file import plan_field
from nfcodec.encoding.field_fit import FieldTask, root_mean_square
from nfcodec.encoding.settings import CHOICES, Options, check_options
from nfcodec.network.weights import pack_network, round_network
from nfcodec.parallel import Progress, no_progress
from nfcodec.reading.reader_source import open_source
from nfcodec.reports.figures import figure_file

WIDTH = 96
MEASURED_CELLS = 2**18
SHARE_OF_STEPS = 0.35  # Of a field's default, so that all four networks take about as long as one field.


class SensitivityRow(TypedDict):
    activation: str
    weights: str
    bytes: int
    ratio: float
    rmse: float
    drift_mean: float
    drift_p99: float
    drift_max: float


def _rows(task: FieldTask) -> list[SensitivityRow]:
    cells, rows = task.data.cells.thinned(MEASURED_CELLS, task.rng), []
    steps, overhead = task.context.settings.steps or int(task.default_steps() * SHARE_OF_STEPS), None
    for activation in CHOICES["activation"]:
        fit = task.fit(replace(task.design, activation=activation), "float32", steps, stage=f"training {activation}")
        if overhead is None:
            overhead = Draft(task.context, plan_field(task, fit, Notes())).size - len(pack_network(fit.stored))
        reference = task.values(fit.stored.network, fit.frequencies, cells)
        for weights in CHOICES["weights"]:
            stored = round_network(fit.stored.network, weights)
            values, size = task.values(stored.network, fit.frequencies, cells), overhead + len(pack_network(stored))
            drift = np.abs(values - reference)[~np.isnan(reference)]
            row = SensitivityRow(
                activation=activation,
                weights=weights,
                bytes=size,
                ratio=task.context.source.raster.raw_bytes / size,
                rmse=root_mean_square(values - cells.values),
                drift_mean=float(drift.mean()),
                drift_p99=float(np.quantile(drift, 0.99)),
                drift_max=float(drift.max()),
            )
            rows.append(row)
    return rows


def sensitivity(
    raster: Any,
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
    """
    training: Options = {"steps": steps, "seed": seed, "device": device, "nodata": nodata, "threads": threads}
    settings = check_options(
        {"preset": "siren", "layers": layers, "width": WIDTH if width is None else width, **training}
    )
    with open_source(raster, variable, settings.nodata) as source, figure_file(plot, source.files, overwrite) as figure:
        rows = _rows(FieldTask(Context(source, settings, progress)))
        if figure:
            from nfcodec.reports.charts import draw_sensitivity

            draw_sensitivity(figure, rows, source.name)
    return rows

"""The charts of `sweep` and `sensitivity`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from nfcodec.analysis.plots.figures import literal
from nfcodec.analysis.results import SensitivityRow, Sweep

FORMAT_COLOURS = {"float32": "#9aa5b1", "float16": "#4a76a8", "int8": "#d9822b"}


def draw_sweep(figure: Any, sweep: Sweep) -> None:
    figure.set_size_inches(9, 5.5)
    axes = figure.subplots()
    places = range(len(sweep.rows))
    axes.plot(
        places, [row.geotiff_bytes / 1024 for row in sweep.rows], "s-", color="#d9822b", label="GeoTIFF (LERC or ZSTD)"
    )
    axes.plot(places, [row.bytes / 1024 for row in sweep.rows], "o-", color="#4a76a8", label="nfcodec (with its ratio)")
    for place, row in enumerate(sweep.rows):
        axes.annotate(
            f"{row.ratio:,.1f}",
            (place, row.bytes / 1024),
            xytext=(-6, -15),
            textcoords="offset points",
            ha="center",
            size=9,
        )
    axes.set_xticks(
        places,
        [f"{row.max_error:g}\nRMSE {row.rmse:.3g}" if row.max_error else "lossless" for row in sweep.rows],
        size=8,
    )
    title = literal(Path(sweep.path).name) + (", estimated from sampled tiles" if sweep.sampled else "")
    axes.set(yscale="log", xlabel="maximum error", ylabel="size (KB)", title=title)
    axes.yaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=FuncFormatter(lambda size, _: f"{size:,.10g}"),
        minor_formatter=NullFormatter(),
    )
    axes.margins(y=0.1)
    axes.grid(alpha=0.3)
    axes.legend()


def draw_sensitivity(figure: Any, rows: list[SensitivityRow], name: str) -> None:
    figure.set_size_inches(11, 4.5)
    errors, drifts = figure.subplots(1, 2)
    activations = list(dict.fromkeys(row["activation"] for row in rows))
    places = np.arange(len(activations))
    for at, (weights, colour) in enumerate(FORMAT_COLOURS.items()):
        of_format = [row for row in rows if row["weights"] == weights]
        bars = errors.bar(
            places + (at - 1) * 0.28, [row["rmse"] for row in of_format], 0.28, color=colour, label=weights
        )
        errors.bar_label(bars, fmt="%.3g", size=8)
        if at:
            bars = drifts.bar(places + (at - 1.5) * 0.35, [row["drift_mean"] for row in of_format], 0.35, color=colour)
            drifts.bar_label(bars, fmt="%.3g", size=8)
    errors.set(title="Error against the raster", ylabel="RMSE (stored value)")
    logarithmic = any(row["drift_mean"] > 0 for row in rows)
    drifts.set(
        title="Move of the output against float32",
        ylabel="mean drift (stored value)",
        yscale="log" if logarithmic else "linear",
    )
    for axes in (errors, drifts):
        axes.set_xticks(places, activations)
    figure.legend(loc="outside right center", title="weights")
    figure.suptitle(f"{literal(Path(name).name)}: rounding the weights, with no tuning afterwards")

"""Reports as text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nfcodec import Report


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def labelled(title: str, rows: Sequence[tuple[str, str | None]]) -> list[str]:
    """Rows with no text are left out."""
    width = max(len(label) for label, text in rows if text)
    return [title, *(f"  {label:{width}}  {text}" for label, text in rows if text)]


def table(headers: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    from tabulate import tabulate

    cells = [[cell if isinstance(cell, str) else figure(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True, stralign="right").splitlines()


def _raster(report: "Report") -> str:
    crs = report.crs and re.search(r'"([^"]*)"', report.crs)
    bands = f"{report.count} bands of " if report.count > 1 else ""
    nodata = f", nodata {report.nodata}" if report.nodata else ""
    return f"{report.width} x {report.height}, {bands}{report.dtype}{nodata}, {crs[1] if crs else 'no CRS'}"


def _error(report: "Report") -> str:
    if report.lossless:
        return "none added: lossless" if report.earlier_loss else "none: lossless"
    weighted = "" if report.weighted_rmse is None else f" ({figure(report.weighted_rmse)} by area)"
    bound = f", guaranteed at most {report.bound:g}" if report.bound else ""
    return f"RMSE {figure(report.rmse)}{weighted}, maximum {figure(report.max_error)}{bound}"


def earlier_loss(report: "Report") -> str | None:
    if report.earlier_loss is None:
        return None
    return f"the source was decoded from a lossy file, and was already off by up to {report.earlier_loss:g}"


def _overviews(report: "Report") -> str | None:
    if not report.overviews:
        return None
    factors = ", ".join(f"{factor}x" for factor in report.overviews)
    error = figure(report.overviews_max_error or 0)
    return f"{factors}: {report.overviews_bytes / report.bytes:.1%} of the file, maximum error {error}"


def _model(report: "Report") -> str:
    if not report.layers:
        return f"{report.preset}; no tile needed a network"
    shapes = " and ".join("-".join(map(str, sizes)) for sizes in report.layers)
    return f"{report.preset}: {shapes}, {report.activation}, {report.parameters:,} {report.weights} weights"


def _rounding(report: "Report") -> list[tuple[str, str | None]]:
    rows: list[tuple[str, str | None]] = []
    for effect in report.rounding:
        if "drift_mean" in effect:
            text = f"output moves {figure(effect['drift_mean'])} on average, {figure(effect['drift_max'])} at most"
        else:
            text = f"corrections {effect['extra_bytes']:+,} bytes"
        rows.append(("", f"  {effect['weights']:7}  {effect['weight_bytes']:>9,} bytes of weights, {text}"))
    return (
        [("rounding", f"of this {report.activation} network with no tuning, estimated from a sample:"), *rows]
        if rows
        else []
    )


def _scaled_error(report: "Report") -> str | None:
    if report.lossless or not (physical := report.physical):
        return None
    errors = f"RMSE {figure(physical['rmse'])}, maximum {figure(physical['max_error'])}"
    bound = f", guaranteed at most {physical['bound']:g}" if physical["bound"] else ""
    return f"scaled: {errors}{bound} {physical['unit'] or ''}".rstrip()


def _place(report: "Report") -> str | None:
    if not (report.bounds and report.res):
        return None
    code = f"EPSG:{report.epsg}, " if report.epsg else ""
    bounds = " ".join(f"{edge:.10g}" for edge in report.bounds)
    return f"{code}bounds {bounds}, cell size {report.res[0]:.10g} x {report.res[1]:.10g}"


def _variable(report: "Report") -> str | None:
    dimensions = ", ".join(f"{name}: {size}" for name, size in report.dimensions.items())
    return report.variable and f"{report.variable} ({dimensions})"


def describe(report: "Report") -> list[str]:
    tiles = "corrections" if report.coordinates is None else "masks and value ranges"
    header_share = report.header_bytes / report.bytes
    between = report.between_rmse
    rows = [
        ("raster", _raster(report)),
        ("place", _place(report)),
        ("variable", _variable(report)),
        ("", report.irregular and f"no transform: {report.irregular}"),
        ("size", f"{report.bytes:,} bytes, ratio {report.ratio:,.2f}, {report.bits_per_cell:.3g} bits a cell"),
        (
            "holds",
            f"{report.weights_share:.1%} weights, {report.corrections_share:.1%} {tiles}, {header_share:.1%} header",
        ),
        ("overviews", _overviews(report)),
        ("error", _error(report)),
        ("", _scaled_error(report)),
        ("", earlier_loss(report)),
        ("", None if between is None else f"between cells: RMSE {figure(between)}, on a sample"),
        ("model", _model(report)),
        *_rounding(report),
        ("warning", report.advice),
    ]
    return labelled(report.path, rows)

"""The picture of `compare`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, TwoSlopeNorm

from nfcodec.analysis.plots.figures import literal
from nfcodec.analysis.plots.preview import Preview
from nfcodec.analysis.results import Comparison, WorstCell
from nfcodec.analysis.terrain import cell_sizes, gradients
from nfcodec.encoder.source import Source
from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box
from nfcodec.raster.georeferencing import turn_in_units
from nfcodec.reader.reader import Reader

SEA = ["#0b2a55", "#2f6db0", "#b4dcf2"]
LAND = ["#3f7f4a", "#a9c27a", "#d9c58a", "#9a7350", "#f7f4f0"]
CLOSE_UP = 48  # Cells to each side.
GLOBE_PIXELS = 600
GLOBE_TILT = np.radians(20)


def _colours(heights: np.ndarray, sea_level: float) -> ScalarMappable:
    known = heights[np.isfinite(heights)]
    low, high = np.quantile(known, [0.001, 0.999]) if len(known) else (0.0, 1.0)
    high = max(high, low + max(abs(low) * 1e-9, 1e-30))
    if low > sea_level or high <= sea_level:
        return ScalarMappable(
            Normalize(low, high), LinearSegmentedColormap.from_list("", LAND if low > sea_level else SEA)
        )
    # The sea takes sea level itself, which is how most elevation models store it.
    share = 0.5 if sea_level - low > (high - sea_level) / 20 else 0.05
    sea, land = (
        LinearSegmentedColormap.from_list("", names) for names in (SEA if share == 0.5 else SEA[-1:] * 2, LAND)
    )
    both = LinearSegmentedColormap.from_list("", np.vstack([sea(np.linspace(0, 1, 128)), land(np.linspace(0, 1, 128))]))
    shore = sea_level + (high - sea_level) * 1e-6
    return ScalarMappable(TwoSlopeNorm(shore, min(low, sea_level - (high - sea_level) / 20), high), both)


def _reliefs(
    pair: np.ndarray, raster: Raster, rows: np.ndarray, factor: int, colours: ScalarMappable
) -> list[np.ndarray]:
    """Both surfaces under the same light, from the picture's upper left."""
    height, widths = cell_sizes(raster)(rows)
    with np.errstate(all="ignore"):
        slopes = [gradients(np.pad(heights, 1, "edge"), (height * factor, widths * factor)) for heights in pair]
        steepness = np.hypot(*slopes[0])
        steepness = steepness[steepness > 0]
        exaggeration = 0.5 / np.quantile(steepness, 0.8) if len(steepness) else 1.0
        pictures = []
        for heights, (down, right) in zip(pair, slopes, strict=True):
            down, right = (
                np.nan_to_num(slope * exaggeration).clip(-1e6, 1e6)
                for slope in (down * (-1 if _south_up(raster) else 1), right)
            )
            light = (1 + 0.707 * (down + right)) / np.sqrt(1 + down**2 + right**2)
            picture = colours.to_rgba(np.ma.masked_invalid(heights))
            picture[..., :3] = (picture[..., :3] * (0.4 + 0.55 * light.clip(0, None))[..., None]).clip(0, 1)
            pictures.append(picture)
    return pictures


def _south_up(raster: Raster) -> bool:
    return raster.transform is not None and raster.transform[4] > 0


def _globe(picture: np.ndarray, raster: Raster, factor: int, view: float) -> np.ndarray:
    assert raster.transform is not None
    up, right = np.meshgrid(np.linspace(1, -1, GLOBE_PIXELS), np.linspace(-1, 1, GLOBE_PIXELS), indexing="ij")
    toward = np.sqrt((1 - up**2 - right**2).clip(0, None))
    latitude = np.arcsin((up * np.cos(GLOBE_TILT) + toward * np.sin(GLOBE_TILT)).clip(-1, 1))
    longitude = np.radians(view) + np.arctan2(right, toward * np.cos(GLOBE_TILT) - up * np.sin(GLOBE_TILT))
    across, _, left, _, down, top = np.array(raster.transform) * 2 * np.pi / (turn_in_units(raster) or 360)
    rows = (latitude - top) / down
    columns = (longitude - left) / across % raster.wrap
    globe = picture[
        (rows / factor).astype(int).clip(0, len(picture) - 1),
        (columns / factor).astype(int).clip(0, picture.shape[1] - 1),
    ]
    globe[(toward == 0) | (rows < 0) | (rows > raster.height)] = 0
    return globe


def _close_up(source: Source, reader: Reader, worst: WorstCell) -> tuple[Box, np.ndarray]:
    row = worst["row"]
    column = worst["column"]
    band = worst["band"]
    top, left = (
        max(min(at - CLOSE_UP, size - 2 * CLOSE_UP), 0) for at, size in zip((row, column), reader.shape, strict=True)
    )
    box = Box(top, left, top + 2 * CLOSE_UP, left + 2 * CLOSE_UP).clipped(reader.tiles.tiling.whole)
    decoded: Any = reader.read(band, window=(box[::2], box[1::2]), masked=True)
    pair = np.array([source.read_bands([band - 1], box)[0], decoded.data])
    return box, np.where(
        np.ma.getmaskarray(decoded) | ~np.isfinite(pair), np.nan, abs(pair) if pair.dtype.kind == "c" else pair
    )


def draw_comparison(
    figure: Any,
    source: Source,
    reader: Reader,
    preview: Preview,
    result: Comparison,
    sea_level: float,
    view: float | None,
) -> None:
    raster = reader.tiles.raster
    means = preview.means()
    factor = preview.factor
    worst = result.worst
    colours = _colours(means[0], sea_level)
    pictures = _reliefs(means, raster, (np.arange(means.shape[1]) + 0.5) * factor, factor, colours)
    tallness = float(np.clip(raster.height / raster.width, 0.45, 1.2))
    layout = [["original", "decoded", "error"], ["close original", "close decoded", "histogram"]]
    heights = [tallness, 0.9]
    if raster.wrap:
        layout = [*layout, ["globe original", "globe decoded", "."]]
        heights = [*heights, 1]
    figure.set_size_inches(15, 4.2 * sum(heights) + 1.3)
    axes = figure.subplot_mosaic(layout, height_ratios=heights)
    thin = not 1 / 8 < raster.height / raster.width < 8
    placing = {"origin": "lower" if _south_up(raster) else "upper", "aspect": "auto" if thin else "equal"}
    box, close = _close_up(source, reader, worst)
    close_pictures = _reliefs(close, raster, np.arange(box.top, box.bottom) + 0.5, 1, colours)
    for name, picture, close_picture in zip(("original", "decoded"), pictures, close_pictures, strict=True):
        axes[name].imshow(picture, **placing)
        axes[name].set_title(name.capitalize())
        axes[f"close {name}"].imshow(close_picture, interpolation="nearest", **placing)
        axes[f"close {name}"].set_title(
            f"{name.capitalize()} at the largest error\nrow {worst['row']}, column {worst['column']}", size=11
        )
        ring = {"marker": "o", "markersize": 14, "fillstyle": "none", "color": "red", "scalex": False, "scaley": False}
        axes[name].plot(worst["column"] // factor, worst["row"] // factor, **ring)
        axes[f"close {name}"].plot(worst["column"] - box.left, worst["row"] - box.top, **ring)
        if raster.wrap:
            axes[f"globe {name}"].imshow(_globe(picture, raster, factor, view or 0.0))
            axes[f"globe {name}"].set_title(f"{name.capitalize()}, facing {view or 0:g}\N{DEGREE SIGN}", size=11)
    band = raster.bands[0]
    unit = literal(band.unit) if band.unit and band.scale == 1 else "stored value"
    figure.colorbar(colours, ax=axes["decoded"], label=unit, shrink=0.8)
    errors = axes["error"].imshow(
        preview.errors, cmap="RdBu_r", vmin=-preview.limit, vmax=preview.limit, interpolation="nearest", **placing
    )
    axes["error"].set_title("Decoded less original")
    figure.colorbar(errors, ax=axes["error"], label=unit, shrink=0.8)
    axes["histogram"].stairs(preview.counts, preview.edges, fill=True, color="#4a76a8")
    beyond = "; the end bins hold all larger ones" if result.max_error > preview.edges[-1] else ""
    axes["histogram"].set(title=f"Errors{beyond}", xlabel=unit, ylabel="cells")
    for name in set(axes) - {"histogram"}:
        axes[name].set_axis_off()
    figures = f"ratio {result.ratio:.1f}, RMSE {result.rmse:.3g}, maximum error {result.max_error:.4g}"
    figure.suptitle(f"{literal(Path(source.name).name)}{', band 1' if reader.count > 1 else ''}: {figures}", size=14)

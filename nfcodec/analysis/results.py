"""What the measurements return. Errors are in stored values."""

from dataclasses import dataclass
from typing import TypedDict

from nfcodec.reader.report import Result


@dataclass(frozen=True)
class Verification(Result):
    """What `verify` checked.

    Attributes:
        path: The file's name.
        tiles: How many tiles were decoded.
        source: The name of the raster that it was compared with, if any.
        max_error: The largest difference from that raster.
        ok: Always True, since a failed check raises FormatError.
    """

    path: str
    tiles: int
    source: str | None = None
    max_error: float | None = None
    ok: bool = True


class WorstCell(TypedDict):
    """Where the largest error is. `band` counts from 1, and `row` and `column` from 0."""

    band: int
    row: int
    column: int


@dataclass(frozen=True)
class Comparison(Result):
    """What `compare` measured, over the cells that are valid in both rasters.

    Attributes:
        ratio: The uncompressed cells' bytes over the file's.
        cells: How many cells were compared.
        rmse: The root of the mean squared error.
        weighted_rmse: The same by area, on a longitude/latitude grid.
        mean_error: The mean of the absolute error.
        bias: The mean of decoded less source.
        max_error: The largest absolute error.
        psnr: In dB, against the source's range. None if there is no error.
        slope_rmse: The change in slope, in degrees.
        new_pits: Cells that are lower than all eight neighbours, and were not before.
        spikes: Cells that are above or below all eight neighbours by over half the bound, or half the largest error.
        source_spikes: How many the source has of those.
        sea_level_changes: Cells that changed between below, on and above sea level.
        mask_changes: Cells that are valid in only one of the two.
        worst: Where the largest error is.
    """

    ratio: float
    cells: int
    rmse: float
    weighted_rmse: float | None
    mean_error: float
    bias: float
    max_error: float
    psnr: float | None
    slope_rmse: float
    new_pits: int
    spikes: int
    source_spikes: int
    sea_level_changes: int
    mask_changes: int
    worst: WorstCell


@dataclass(frozen=True)
class SweepRow:
    """The result at one bound.

    Attributes:
        max_error: The bound; 0 is lossless.
        bytes: The size of the .nfz.
        ratio: The uncompressed cells' bytes over that.
        bits_per_cell: The same size for each cell.
        rmse: The root of the mean squared error.
        geotiff_bytes: The smaller of a GeoTIFF with LERC_ZSTD at this bound and one with lossless ZSTD.
    """

    max_error: float
    bytes: int
    ratio: float
    bits_per_cell: float
    rmse: float
    geotiff_bytes: int


@dataclass(frozen=True)
class Sweep(Result):
    """What `sweep` measured.

    Attributes:
        path: The raster's name.
        sampled: Whether the figures are scaled up from sampled tiles.
        rows: One for each bound, from lossless up.
    """

    path: str
    sampled: bool
    rows: list[SweepRow]


class SensitivityRow(TypedDict):
    """One network of `sensitivity`, rounded to one format.

    Attributes:
        activation: relu, gelu, tanh or sine.
        weights: float32, float16 or int8.
        bytes: The size of its file.
        ratio: The uncompressed cells' bytes over that.
        rmse: Against the raster.
        drift_mean: The mean move of the output against float32.
        drift_p99: The 99th percentile of that move.
        drift_max: The largest move.
    """

    activation: str
    weights: str
    bytes: int
    ratio: float
    rmse: float
    drift_mean: float
    drift_p99: float
    drift_max: float

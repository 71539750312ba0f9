"""What a file's header says about it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NotRequired, TypedDict

from nfcodec.format.container import pack_front
from nfcodec.format.header import Field, Header, Raster
from nfcodec.io.byte_sources import Location
from nfcodec.reader.file import NfzFile


@dataclass(frozen=True)
class Result:
    def to_dict(self) -> dict[str, Any]:
        """What the command prints with its JSON flag."""
        return asdict(self)


class PhysicalErrors(TypedDict):
    """`bound`, `rmse` and `max_error` times the bands' common `scale`, in their `unit`."""

    scale: float
    unit: str | None
    bound: float | None
    rmse: float
    max_error: float


class RoundingEffect(TypedDict):
    """What plain rounding of the trained weights to one format does, estimated from a sample.

    Attributes:
        weights: The format.
        weight_bytes: The size of the weights in it.
        extra_bytes: Multiscale: the growth of the corrections.
        drift_mean: Fields: the mean move of the output.
        drift_max: Fields: its largest move.
    """

    weights: str
    weight_bytes: int
    extra_bytes: NotRequired[int]
    drift_mean: NotRequired[float]
    drift_max: NotRequired[float]


class OutputReport(TypedDict):
    """The raster that `decompress` wrote: its `path`, GDAL `driver`, `width`, `height`, `dtype` and `bytes`."""

    path: str
    driver: str
    width: int
    height: int
    dtype: str
    bytes: int


@dataclass(frozen=True)
class Report(Result):
    """A .nfz file. Errors are in stored values, over the valid cells of the bands that may be lossy.

    Attributes:
        path: The file's name, without any credentials.
        format_version: That of spec/FORMAT.md which the file follows.
        width: In cells.
        height: In cells.
        count: The number of bands.
        dtype: The cells' type.
        nodata: The first band's, as text.
        crs: As WKT.
        transform: The six numbers of an affine transform.
        bounds: Left, bottom, right and top.
        res: A cell's width and height.
        epsg: The code that the CRS names as its own.
        variable: Its name, if the source was a netCDF variable, a GRIB file or a DataArray.
        dimensions: That variable's dimensions and their sizes.
        irregular: Why no transform describes that variable's coordinates, if none does.
        preset: multiscale, or the kind of field.
        activation: The network's. None where no tile needed a network.
        weights: The format of its weights.
        layers: Each network's inputs, hidden units and outputs.
        parameters: The number of weights and biases.
        coordinates: A field's inputs: x, xy or xyz.
        bytes: The file's size.
        source_bytes: The uncompressed cells' size.
        ratio: The second over the first.
        bits_per_cell: The file's size for each cell.
        weights_bytes: The part of the file that holds networks.
        corrections_bytes: The part that holds tiles, masks and exact cells included.
        header_bytes: The rest.
        weights_share: The networks' share of the file.
        corrections_share: The tiles' share.
        overviews: The factors of the stored overviews.
        overviews_bytes: What they add to the file. It is part of the three sizes above.
        overviews_max_error: How far their cells are from the area means, at most.
        lossless: Whether every bit of every cell comes back.
        bound: The maximum error that was asked for.
        rmse: The root of the mean squared error.
        max_error: The largest error that was measured.
        earlier_loss: The source's own maximum error, if it was decoded from a lossy file.
        weighted_rmse: The RMSE by area, on a longitude/latitude grid.
        between_rmse: A field's RMSE between the cells of a sample.
        physical: The errors in the bands' unit, where they have a scale.
        rounding: What each format of weights costs.
        advice: A warning, if there is one.
        output: What `decompress` wrote.
    """

    path: str
    format_version: int
    width: int
    height: int
    count: int
    dtype: str
    nodata: str | None
    crs: str | None
    transform: tuple[float, ...] | None
    bounds: tuple[float, float, float, float] | None
    res: tuple[float, float] | None
    epsg: int | None
    variable: str | None
    dimensions: dict[str, int]
    irregular: str | None
    preset: str
    activation: str | None
    weights: str | None
    layers: list[list[int]]
    parameters: int
    coordinates: str | None
    bytes: int
    source_bytes: int
    ratio: float
    bits_per_cell: float
    weights_bytes: int
    corrections_bytes: int
    header_bytes: int
    weights_share: float
    corrections_share: float
    overviews: list[int]
    overviews_bytes: int
    overviews_max_error: float | None
    lossless: bool
    bound: float | None
    rmse: float
    max_error: float
    earlier_loss: float | None
    weighted_rmse: float | None
    between_rmse: float | None
    physical: PhysicalErrors | None
    rounding: list[RoundingEffect]
    advice: str | None
    output: OutputReport | None = None


def _physical(header: Header) -> PhysicalErrors | None:
    scales = {(abs(band.scale), band.unit) for band in header.raster.bands if not band.discrete}
    if len(scales) != 1:
        return None
    ((scale, unit),) = scales
    if scale == 1:
        return None
    return {
        "scale": scale,
        "unit": unit,
        "bound": header.notes.bound and header.notes.bound * scale,
        "rmse": header.notes.rmse * scale,
        "max_error": header.notes.max_error * scale,
    }


def _rounding(header: Header) -> list[RoundingEffect]:
    effects = []
    for weights, noted in header.notes.rounding.items():
        effect: RoundingEffect = {"weights": weights, "weight_bytes": noted.weight_bytes}
        if isinstance(header.model, Field):
            effect |= {"drift_mean": noted.drift_mean or 0, "drift_max": noted.drift_max or 0}
        else:
            effect["extra_bytes"] = noted.extra_bytes or 0
        effects.append(effect)
    return effects


def _place(raster: Raster) -> dict[str, Any]:
    code = re.search(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d{1,9})"?\]\]$', raster.crs or "")
    place = {"transform": raster.transform, "bounds": None, "res": None, "epsg": int(code[1]) if code else None}
    if raster.transform is None:
        return place
    a, b, c, d, e, f = raster.transform
    corners = [(column, row) for column in (0, raster.width) for row in (0, raster.height)]
    xs = [a * column + b * row + c for column, row in corners]
    ys = [d * column + e * row + f for column, row in corners]
    return place | {"bounds": (min(xs), min(ys), max(xs), max(ys)), "res": (math.hypot(a, d), math.hypot(b, e))}


def mosaic_report(name: str, header: Header, files: Sequence[NfzFile]) -> Report:
    """Sizes are those of all its files, and the model is the first one's."""
    raster = header.raster
    notes = header.notes
    reports = list(map(report_of, files))
    keys = ("bytes", "source_bytes", "weights_bytes", "corrections_bytes", "header_bytes", "overviews_bytes")
    sums: dict[str, Any] = {key: sum(getattr(report, key) for report in reports) for key in keys}
    return replace(
        reports[0],
        **sums,
        **_place(raster),
        path=name,
        width=raster.width,
        height=raster.height,
        nodata=raster.bands[0].nodata,
        variable=None,
        dimensions={},
        ratio=sums["source_bytes"] / sums["bytes"],
        bits_per_cell=8 * sums["bytes"] / sum(file.header.raster.cells for file in files),
        weights_share=sums["weights_bytes"] / sums["bytes"],
        corrections_share=sums["corrections_bytes"] / sums["bytes"],
        lossless=notes.lossless,
        bound=notes.bound,
        rmse=notes.rmse,
        max_error=notes.max_error,
        earlier_loss=raster.earlier_loss,
        weighted_rmse=None,
        physical=_physical(header),
        rounding=[],
    )


def report_of(file: NfzFile) -> Report:
    header = file.header
    size = file.size
    raster = header.raster
    notes = header.notes
    variable = raster.variable
    first = next(iter(header.networks), None)
    overviews = file.front.overviews
    weights_bytes = sum(map(len, file.front.networks)) + len(file.front.frequencies)
    return Report(
        path=file.name,
        format_version=file.front.version,
        width=raster.width,
        height=raster.height,
        count=len(raster.bands),
        dtype=raster.dtype,
        nodata=raster.bands[0].nodata,
        crs=raster.crs,
        **_place(raster),
        variable=variable.name if variable else None,
        dimensions=dict(zip(variable.dimensions, variable.shape, strict=False)) if variable else {},
        irregular=variable.irregular if variable else None,
        preset=notes.preset,
        activation=first.activation if first else None,
        weights=first.weights if first else None,
        layers=[network.sizes for network in header.networks],
        parameters=sum(network.parameters for network in header.networks),
        coordinates=header.model.coordinates if isinstance(header.model, Field) else None,
        bytes=size,
        source_bytes=raster.raw_bytes,
        ratio=raster.raw_bytes / size,
        bits_per_cell=8 * size / raster.cells,
        weights_bytes=weights_bytes,
        corrections_bytes=file.chunk_bytes,
        header_bytes=size - weights_bytes - file.chunk_bytes,
        weights_share=weights_bytes / size,
        corrections_share=file.chunk_bytes / size,
        overviews=file.overview_factors,
        overviews_bytes=size
        - len(pack_front(replace(file.front, overviews=())))
        - int(file.front.chunk_lengths.sum())
        - sum(file.attachments)
        if overviews
        else 0,
        overviews_max_error=max((front.header.notes.max_error for front in overviews), default=None),
        lossless=notes.lossless,
        bound=notes.bound,
        rmse=notes.rmse,
        max_error=notes.max_error,
        earlier_loss=raster.earlier_loss,
        weighted_rmse=notes.weighted_rmse,
        between_rmse=notes.between_rmse,
        physical=_physical(header),
        rounding=_rounding(header),
        advice=notes.advice,
    )


def info(src: Location) -> Report:
    """Describe a .nfz from its header alone.

    Args:
        src: A path, a URL, a binary file object or bytes.
    """
    with NfzFile(src) as file:
        return report_of(file)

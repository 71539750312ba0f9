"""What a file's header says about it."""

from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from nfcodec.container.file import VERSION, Container
from nfcodec.container.header import Field, Header
from nfcodec.container.origins import Location


@dataclass(frozen=True)
class Report:
    """Errors are in stored values, over the valid cells of the bands that may be lossy."""

    path: str
    format_version: int
    width: int
    height: int
    count: int
    dtype: str
    nodata: str | None
    crs: str | None
    transform: tuple[float, ...] | None
    preset: str
    activation: str | None  # None where no tile needed a network.
    weights: str | None
    layers: list[list[int]]  # Each network's inputs, hidden widths and outputs.
    parameters: int
    coordinates: str | None
    bytes: int
    source_bytes: int  # Uncompressed.
    ratio: float
    bits_per_cell: float
    weights_bytes: int
    corrections_bytes: int  # All tile data, masks and exact cells included.
    header_bytes: int
    weights_share: float
    corrections_share: float
    lossless: bool
    bound: float | None
    rmse: float
    max_error: float
    earlier_loss: float | None  # The source was itself decoded from a lossy file, with this maximum error.
    weighted_rmse: float | None  # By area, on a longitude/latitude grid.
    between_rmse: float | None  # A field's, between the cells of a sample.
    physical: dict[str, Any] | None  # The errors times the bands' scale, with its unit.
    rounding: list[dict[str, Any]]  # Estimated from a sample.
    advice: str | None
    output: dict[str, Any] | None = None  # What `decompress` wrote.

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _physical(header: Header) -> dict[str, Any] | None:
    scales = {(abs(band.scale), band.unit) for band in header.raster.bands if not band.discrete}
    if len(scales) != 1:
        return None
    ((scale, unit),) = scales
    errors = {"rmse": header.notes.rmse * scale, "max_error": header.notes.max_error * scale}
    return None if scale == 1 else {"scale": scale, "unit": unit, **errors}


def _rounding(header: Header) -> list[dict[str, Any]]:
    names = ("drift_mean", "drift_max") if isinstance(header.model, Field) else ("extra_bytes",)
    return [
        {"weights": weights, **{name: getattr(effect, name) or 0 for name in ("weight_bytes", *names)}}
        for weights, effect in header.notes.rounding.items()
    ]


def report_of(container: Container) -> Report:
    header, size = container.header, container.size
    raster, notes, first = header.raster, header.notes, next(iter(header.networks), None)
    weights_bytes = sum(map(len, container.networks)) + len(container.frequencies)
    return Report(
        path=container.name,
        format_version=VERSION,
        width=raster.width,
        height=raster.height,
        count=len(raster.bands),
        dtype=raster.dtype,
        nodata=raster.bands[0].nodata,
        crs=raster.crs,
        transform=raster.transform,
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
        corrections_bytes=container.chunk_bytes,
        header_bytes=size - weights_bytes - container.chunk_bytes,
        weights_share=weights_bytes / size,
        corrections_share=container.chunk_bytes / size,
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
    """Describe a .nfz from its header alone."""
    with closing(Container(src)) as container:
        return report_of(container)

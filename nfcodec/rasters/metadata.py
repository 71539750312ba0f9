"""Georeferencing and metadata, from a dataset to the header and back."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.rpc import RPC

from nfcodec.cells.validity import Nodata
from nfcodec.container.header import Band, ControlPoint, Raster, Tags
from nfcodec.container.tiling import Box
from nfcodec.errors import NfzError
from nfcodec.rasters.crs import crs_text, full_turn, parse_crs
from nfcodec.rasters.hidden_facts import HiddenFacts, hidden_facts, read_tags
from nfcodec.rasters.source import check_declared, check_shape, nodata_text

# These describe the source's storage, or point into it.
STORAGE_NAMESPACES = (
    "IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "GEOLOCATION", "OVERVIEWS", "xml:VRT", "LocationInfo",
)  # fmt: skip
MAX_COORDINATE = 1e100  # Products of two must stay far inside float64.


def check_transform(transform: Affine, shape: tuple[int, int], name: str) -> None:
    height, width = shape
    corners = [transform @ corner for corner in ((0, 0), (width, 0), (0, height), (width, height))]
    # A cell must also be large enough to show in the digits of its coordinates.
    usable = (
        np.abs(corners).max() < MAX_COORDINATE
        and abs(transform.determinant) > MAX_COORDINATE**-2
        and len({transform @ corner for corner in ((0, 0), (1, 0), (0, 1))}) == 3
    )
    if not usable:
        raise NfzError(f"{name} has a transform that is zero, huge or not finite: {transform[:6]}")


def parse_rpcs(tags: dict[str, str], name: str) -> RPC:
    try:
        return RPC.from_gdal(tags)
    except (KeyError, IndexError, ValueError, TypeError):
        raise NfzError(f"{name} has RPCs that are empty or incomplete") from None


def _without_paths(tags: Tags, dataset: Any) -> Tags:
    """GDAL writes a file's own path into an ENVI header, and adds it to an ISIS label."""
    file_name = re.escape(Path(dataset.name).name)
    if re.fullmatch(rf"\{{?\s*(\S.*[/\\])?{file_name}\s*\}}?", tags.get("ENVI", {}).get("description", "")):
        del tags["ENVI"]["description"]
    if "json:ISIS3" in tags:
        label = tags["json:ISIS3"].items()
        tags["json:ISIS3"] = {key: re.sub(r',\s*"_filename":\s*"[^"]*"', "", text) for key, text in label}
    return tags


def _tags(dataset: Any, index: int) -> Tags:
    namespaces = [name for name in dataset.tag_namespaces(index) if name not in STORAGE_NAMESPACES]
    found = {name: read_tags(dataset, index, name) for name in ["", *namespaces]}
    found[""] = {key: value for key, value in found[""].items() if not key.startswith("STATISTICS_")}
    return {name: tags for name, tags in _without_paths(found, dataset).items() if tags}


def _palette(dataset: Any, index: int) -> list[Any]:
    try:
        colormap = dataset.colormap(index)
    except ValueError:  # rasterio's way of saying that there is none.
        return []
    return [tuple(min(max(channel, 0), 255) for channel in colormap[entry]) for entry in range(len(colormap))]


def turn_in_units(raster: Raster) -> float | None:
    """A full turn in the raster's units, if they are longitude and latitude on axes that are not rotated."""
    if raster.transform is None or raster.transform[1] or raster.transform[3]:
        return None
    if raster.crs:
        crs = parse_crs(raster.crs)
        return full_turn(crs) if crs.is_geographic else None
    # With no CRS, only a grid that fits the globe's 360 degrees is taken for one.
    across, _, left, _, down, top = raster.transform
    latitudes = (top + down / 2, top + down * (raster.height - 0.5))
    spans_turn = -1e-3 < abs(across) * raster.width - 360 < abs(across) + 1e-3
    return (
        360.0
        if spans_turn and abs(left) <= 361 and max(map(abs, latitudes)) <= 90.001 and raster.height > 1 and top != 0
        else None
    )


def _period(raster: Raster) -> int:
    turn = turn_in_units(raster)
    period = turn / abs(raster.transform[0]) if turn and raster.transform and raster.transform[0] else 0
    return (
        round(period)
        if period < raster.width + 1 and abs(period - round(period)) < 0.05 and round(period) <= raster.width
        else 0
    )


def _common_type(facts: list[HiddenFacts], name: str) -> str:
    types = {own.dtype for own in facts}
    common = np.result_type(*types)
    if common.kind != "i" and len(types) > 1 and types & {"int64", "uint64"}:
        raise NfzError(f"{name} mixes {' and '.join(sorted(types))} bands, and no one type holds both")
    return common.name


def _bands(dataset: Any, facts: list[HiddenFacts], declared: Nodata, first_mask: int) -> list[Band]:
    bands = []
    mask_planes: dict[int, int] = {}
    columns = facts, dataset.mask_flag_enums, dataset.colorinterp, dataset.scales, dataset.offsets
    for index, (own, flags, color, scale, offset) in enumerate(zip(*columns, strict=True), 1):
        # Cells that the source calls invalid stay so under another nodata value.
        redeclared = (
            declared is not None and flags != [MaskFlags.all_valid] and nodata_text(declared) != nodata_text(own.nodata)
        )
        mask = None
        if MaskFlags.alpha in flags and not redeclared:
            mask = dataset.count - 1
        elif redeclared or flags not in ([MaskFlags.all_valid], [MaskFlags.nodata]):
            owner = 0 if MaskFlags.per_dataset in flags and not redeclared else index
            mask = mask_planes.setdefault(owner, first_mask + len(mask_planes))
        band = Band(
            nodata=nodata_text(own.nodata if declared is None else declared),
            mask=mask,
            color=color.name,
            description=own.description,
            unit=own.unit,
            scale=scale if math.isfinite(scale) else 1.0,
            offset=offset if math.isfinite(offset) else 0.0,
            attributes=own.attributes,
            palette=_palette(dataset, index),
            tags=_tags(dataset, index),
        )
        bands.append(band)
    return bands


def describe(dataset: Any, name: str, declared: Nodata) -> Raster:
    facts = hidden_facts(dataset)
    dtype = _common_type(facts, name)
    check_shape(name, dataset.count, dataset.height, dataset.width, dtype)
    check_declared(declared, dtype)
    bands = _bands(dataset, facts, declared, first_mask=dataset.count * (2 if dtype.startswith("complex") else 1))
    if dataset.tags(ns="GEOLOCATION") and dataset.transform.is_identity:
        raise NfzError(f"{name} has irregular coordinates, which a .nfz cannot hold; warp it to a regular grid first")
    points, points_crs = dataset.gcps
    gcps = [
        ControlPoint(row=p.row, col=p.col, x=p.x, y=p.y, z=p.z or 0.0, id=p.id or "", info=p.info or "") for p in points
    ]
    if not np.isfinite([(point.row, point.col, point.x, point.y, point.z) for point in gcps]).all():
        raise NfzError(f"{name} has GCPs that are not finite")
    check_transform(dataset.transform, dataset.shape, name)
    raster = Raster(
        width=dataset.width,
        height=dataset.height,
        dtype=dtype,  # type: ignore[arg-type]
        bands=bands,
        dimensions=2 if len(bands) == 1 else 3,
        crs=crs_text(dataset.crs),
        transform=None if dataset.transform == Affine.identity() else tuple(dataset.transform[:6]),
        gcps=gcps,
        gcp_crs=crs_text(points_crs),
        tags=_tags(dataset, 0),
    )
    if "RPC" in raster.tags:
        parse_rpcs(raster.tags["RPC"], name)
    raster.wrap = _period(raster)
    return raster


def control_points(raster: Raster) -> list[Any]:
    return [GroundControlPoint(p.row, p.col, p.x, p.y, p.z, p.id, p.info) for p in raster.gcps]


def color_of(band: Band) -> Any:
    return ColorInterp.__members__.get(band.color, ColorInterp.undefined)


def _write_tags(dataset: Any, index: int, tags: Tags) -> None:
    for namespace, entries in tags.items():
        if namespace.startswith(("xml:", "json:")) and list(entries) == [namespace]:
            # GDAL wants the bare document, and rasterio joins each key and value with "=".
            start, equals, rest = entries[namespace].partition("=")
            entries = {start: rest} if equals else {start + "<!--": "-->"}
        # These two would be taken for arguments. GDAL ignores the case of keys.
        keywords = {key.upper() if key in ("bidx", "ns") else key: value for key, value in entries.items()}
        dataset.update_tags(index, namespace or None, **keywords)


def write_metadata(dataset: Any, raster: Raster) -> None:
    """Everything that `rasterio.open` does not take."""
    bands = raster.bands
    _write_tags(dataset, 0, raster.tags)
    if raster.gcps and not raster.transform:
        dataset.gcps = control_points(raster), parse_crs(raster.gcp_crs) if raster.gcp_crs else CRS()
    if any((band.scale, band.offset) != (1, 0) for band in bands):
        dataset.scales, dataset.offsets = [band.scale for band in bands], [band.offset for band in bands]
    for index, band in enumerate(bands, 1):
        _write_tags(dataset, index, band.tags)
        if band.description:
            dataset.set_band_description(index, band.description)
        if band.unit:
            dataset.set_band_unit(index, band.unit)
        if band.palette:
            dataset.write_colormap(index, dict(enumerate(band.palette)))
    if any(band.color != "undefined" for band in bands):
        dataset.colorinterp = [color_of(band) for band in bands]


def latitudes(raster: Raster) -> Callable[[np.ndarray], np.ndarray] | None:
    """From positions in rows to radians, on a longitude/latitude grid."""
    if not (turn := turn_in_units(raster)) or raster.transform is None:
        return None
    down, top = raster.transform[4:]
    return lambda rows: ((top + rows * down) * math.tau / turn).clip(-math.pi / 2, math.pi / 2)


def area_weights(raster: Raster) -> Callable[[Box], np.ndarray] | None:
    """The relative area of a cell in each row of a box, on a longitude/latitude grid."""
    if not (latitude := latitudes(raster)):
        return None
    return lambda box: np.cos(latitude(np.arange(box.top, box.bottom) + 0.5))

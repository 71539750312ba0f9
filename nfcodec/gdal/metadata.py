"""Georeferencing and metadata, from a dataset to the header and back."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import MaskFlags

from nfcodec.encoder.source import check_declared, check_shape, nodata_text
from nfcodec.errors import NfzError
from nfcodec.format.header import Band, ControlPoint, Raster, Tags
from nfcodec.format.validity import Nodata
from nfcodec.gdal.hidden_facts import HiddenFacts, hidden_facts, read_tags
from nfcodec.raster.crs import crs_text, parse_crs
from nfcodec.raster.georeferencing import check_transform, control_points, parse_rpcs, wrap_period
from nfcodec.reader.description import color_of

# These describe the source's storage, or point into it.
STORAGE_NAMESPACES = (
    "IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "GEOLOCATION", "OVERVIEWS", "xml:VRT", "LocationInfo",
)  # fmt: skip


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


def _common_type(facts: list[HiddenFacts], name: str) -> str:
    types = {band.dtype for band in facts}
    common = np.result_type(*types)
    if common.kind != "i" and len(types) > 1 and types & {"int64", "uint64"}:
        raise NfzError(f"{name} mixes {' and '.join(sorted(types))} bands, and no one type holds both")
    return common.name


def _bands(dataset: Any, facts: list[HiddenFacts], declared: Nodata, first_mask: int) -> list[Band]:
    bands = []
    mask_planes: dict[int, int] = {}
    columns = facts, dataset.mask_flag_enums, dataset.colorinterp, dataset.scales, dataset.offsets
    for index, (hidden, flags, color, scale, offset) in enumerate(zip(*columns, strict=True), 1):
        # Cells that the source calls invalid stay so under another nodata value.
        redeclared = (
            declared is not None
            and flags != [MaskFlags.all_valid]
            and nodata_text(declared) != nodata_text(hidden.nodata)
        )
        mask = None
        if MaskFlags.alpha in flags and not redeclared:
            mask = dataset.count - 1
        elif redeclared or flags not in ([MaskFlags.all_valid], [MaskFlags.nodata]):
            owner = 0 if MaskFlags.per_dataset in flags and not redeclared else index
            mask = mask_planes.setdefault(owner, first_mask + len(mask_planes))
        band = Band(
            nodata=nodata_text(hidden.nodata if declared is None else declared),
            mask=mask,
            color=color.name,
            description=hidden.description,
            unit=hidden.unit,
            scale=scale if math.isfinite(scale) else 1.0,
            offset=offset if math.isfinite(offset) else 0.0,
            attributes=hidden.attributes,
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
    raster.wrap = wrap_period(raster)
    return raster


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
        dataset.scales = [band.scale for band in bands]
        dataset.offsets = [band.offset for band in bands]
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

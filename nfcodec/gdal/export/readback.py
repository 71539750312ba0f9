"""Reads an export back, to see that it means what the source meant."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from nfcodec.errors import NfzError
from nfcodec.format.header import Raster
from nfcodec.gdal.hidden_facts import hidden_facts
from nfcodec.raster.crs import height_reference, horizontal_part, parse_crs, transform_points
from nfcodec.raster.georeferencing import control_points, parse_rpcs

POSITION_TOLERANCE = 1e-3  # In cells. Text formats round their numbers.
NUMBER_TOLERANCE = 1e-6  # Relative. Some formats hold a scale as float32.
PROBE_TOLERANCE = 1e-8  # Of a position that went through PROJ, relative to its size.


class Fingerprint(NamedTuple):
    values: int  # A checksum of the valid cells.
    validity: int
    brightness: float  # Their mean, which even a lossy picture keeps.


def fingerprint_of(values: np.ndarray, valid: np.ndarray, is_picture: bool) -> Fingerprint:
    """Text formats have one NaN and one zero."""
    if values.dtype.kind in "fc":
        with np.errstate(invalid="ignore"):
            values = np.where(valid & (values == values), values, 0) + 0
    elif not valid.all():
        values = values * valid
    has_brightness = is_picture and values.dtype.kind in "iu"
    brightness = values.sum(dtype=float) / max(np.count_nonzero(valid), 1) if has_brightness else 0.0
    return Fingerprint(zlib.crc32(values.data), zlib.crc32(np.packbits(valid).data), float(brightness))


def _same_places(wanted: CRS, found: CRS, xs: np.ndarray, ys: np.ndarray) -> bool:
    """Formats rename a CRS and its parts, so two are compared by where they put these points."""
    wanted = horizontal_part(wanted)
    found = horizontal_part(found)
    if wanted == found:
        return True
    if not (wanted.is_geographic or wanted.is_projected):
        return not (found.is_geographic or found.is_projected)
    try:
        moved = np.array(transform_points(wanted, found, xs, ys))
    except NfzError:
        return False
    apart = np.abs(moved - [xs, ys])
    if wanted.is_geographic:
        apart[0] = np.abs((apart[0] + 180) % 360 - 180)
    known = np.isfinite(apart)
    return bool((apart[known] <= PROBE_TOLERANCE * np.abs([xs, ys]).max()).all())


def _lost_crs(text: str | None, found: CRS | None, xs: np.ndarray, ys: np.ndarray) -> str | None:
    if not text or (wanted := parse_crs(text)) == found:
        return None
    if not found or not _same_places(wanted, found, xs, ys):
        return "the CRS"
    heights = height_reference(wanted)
    return f"the vertical datum, {heights}" if heights and heights != height_reference(found) else None


def _lost_place(dataset: Any, raster: Raster) -> str | None:
    transform = Affine(*raster.transform) if raster.transform else Affine.identity()
    xs, ys = np.transpose([transform @ (share * raster.width, share * raster.height) for share in (0.25, 0.5, 0.75)])
    if lost := _lost_crs(raster.crs, dataset.crs, xs, ys):
        return lost
    if raster.transform and dataset.transform != transform:
        relative = Affine.scale(0) if dataset.transform.is_degenerate else ~dataset.transform @ transform
        if not np.allclose(relative[:6], Affine.identity()[:6], atol=POSITION_TOLERANCE):
            return "the georeferencing"
    if raster.gcps and not raster.transform:
        points, crs = dataset.gcps
        wanted, found = (
            np.array([(p.row, p.col, p.x, p.y, p.z or 0) for p in gcps]) for gcps in (control_points(raster), points)
        )
        if (
            wanted.shape != found.shape
            or not np.allclose(found[:, :2], wanted[:, :2], rtol=0, atol=POSITION_TOLERANCE)
            or not np.allclose(found[:, 2:], wanted[:, 2:], rtol=PROBE_TOLERANCE)
        ):
            return "the GCPs"
        if lost := _lost_crs(raster.gcp_crs, crs, wanted[:, 2], wanted[:, 3]):
            return f"{lost} of the GCPs"
    if "RPC" in raster.tags:
        wanted_rpcs = parse_rpcs(raster.tags["RPC"], "the raster").to_dict()
        found_rpcs = dataset.rpcs.to_dict() if dataset.rpcs else {}
        keys = [key for key in wanted_rpcs if not key.startswith("err_")]
        if not found_rpcs or not all(np.allclose(found_rpcs[key], wanted_rpcs[key], NUMBER_TOLERANCE) for key in keys):
            return "the RPCs"
    return None


def lost_metadata(dataset: Any, raster: Raster, lossy: bool) -> str | None:
    """The first thing that the cells' meaning depends on, and that the dataset lacks."""
    bands = raster.bands
    if (dataset.count, *dataset.shape) != (len(bands), raster.height, raster.width):
        return f"{len(bands)} bands of {raster.width} x {raster.height}"
    if lost := _lost_place(dataset, raster):
        return lost
    wanted = [[band.scale for band in bands], [band.offset for band in bands]]
    if not np.allclose([dataset.scales, dataset.offsets], wanted, rtol=NUMBER_TOLERANCE, atol=0):
        return "the scale and offset"
    if bands[0].palette and dataset.colorinterp[0].name != "palette" and not lossy:
        return "the colour table"
    if any(band.attributes for band in bands):
        pairs = zip(bands, hidden_facts(dataset), strict=True)
        if any(band.attributes and not found.attributes for band, found in pairs):
            return "the class names"
    return None

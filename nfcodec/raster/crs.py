"""Coordinate reference systems. They are rasterio's; pyproj looks inside them, and is imported only then."""

import math
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError

from nfcodec.errors import OptionError, explained

if TYPE_CHECKING:
    import pyproj


class HasWkt(Protocol):
    """Such as pyproj's CRS."""

    def to_wkt(self) -> str: ...


CrsLike: TypeAlias = str | int | dict[str, object] | CRS | HasWkt


def parse_crs(crs: CrsLike) -> CRS:
    try:
        with rasterio.Env():
            return CRS.from_user_input(crs)
    except (CRSError, ValueError) as error:
        raise OptionError(f"{crs!r} is not a CRS; give one like EPSG:4326") from error


def crs_text(crs: CRS | None) -> str | None:
    """WKT1 where it says everything: through WKT2, GDAL writes some compound CRSs with another datum."""
    if not crs:
        return None
    text: str = crs.to_wkt()
    return text if CRS.from_wkt(text) == crs else crs.to_wkt(version="WKT2_2019")


def to_pyproj(crs: CRS) -> "pyproj.CRS":
    import pyproj

    with explained("cannot use the CRS", pyproj.exceptions.CRSError):
        return pyproj.CRS.from_wkt(crs.to_wkt(version="WKT2_2019"))


def full_turn(crs: CRS) -> float:
    """360 degrees in the unit of a geographic CRS."""
    return round(math.tau / float(crs.units_factor[1]), 6)


def horizontal_part(crs: CRS) -> CRS:
    whole = to_pyproj(crs)
    return parse_crs(whole.to_2d().to_wkt()) if len(whole.axis_info) > 2 else crs


def height_reference(crs: CRS) -> str | None:
    """What heights are measured from, and in which unit. None if the CRS does not say."""
    whole = to_pyproj(crs)
    if len(whole.axis_info) < 3:
        return None
    vertical = whole.sub_crs_list[-1] if whole.is_compound else None
    datum = vertical.datum.name if vertical and vertical.datum else "the ellipsoid"
    axis = whole.axis_info[2]
    return f"{datum} ({axis.unit_name}, {axis.direction})"


def same_horizontal(first: CRS | None, second: CRS | None) -> bool:
    return bool(first == second or (first and second and horizontal_part(first) == horizontal_part(second)))


def transformer(source: CRS, target: CRS, force_over: bool = False) -> "pyproj.Transformer":
    """Takes and gives the easting or longitude first. A point that has no place in `target` becomes infinite."""
    import pyproj

    with explained("cannot transform between the two CRSs", pyproj.exceptions.ProjError):
        return pyproj.Transformer.from_crs(to_pyproj(source), to_pyproj(target), always_xy=True, force_over=force_over)


def transform_points(source: CrsLike, target: CrsLike, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    source_crs = parse_crs(source)
    target_crs = parse_crs(target)
    if source_crs == target_crs:
        return xs, ys
    # Lists, because pyproj takes an array of one point for a number.
    moved = transformer(source_crs, target_crs).transform(*((xs.tolist(), ys.tolist()) if xs.size == 1 else (xs, ys)))
    return np.asarray(moved[0]), np.asarray(moved[1])


def centred_on(crs: CRS, longitude: float) -> tuple[CRS, Affine]:
    """A CRS on the same datum that is continuous for half a turn to each side of `longitude`, and the map into it."""
    import pyproj

    geographic = to_pyproj(crs)
    degrees = longitude * 360 / full_turn(crs)
    if geographic.is_derived:  # A rotated pole. Its PROJ string is complete, but no projection can be put on it.
        return parse_crs(crs.to_dict() | {"lon_wrap": degrees}), Affine.identity()
    # PROJ's `lon_wrap` needs a PROJ string, which has no room for most datums.
    plate_carree = pyproj.CRS(f"+proj=eqc +lon_0={(degrees + 180) % 360 - 180!r} +R=1e6").coordinate_operation
    plain: pyproj.CRS = pyproj.crs.ProjectedCRS(
        plate_carree, geodetic_crs=geographic.source_crs if geographic.is_bound else geographic
    )
    if geographic.is_bound:
        plain = pyproj.crs.BoundCRS(plain, geographic.target_crs, geographic.coordinate_operation)
    centred = parse_crs(plain.to_wkt())
    (x,), (y,) = transform_points(crs, centred, np.array([(longitude + 1) % full_turn(crs)]), np.ones(1))
    return centred, Affine.scale(x, y) @ Affine.translation(-longitude, 0)


def world_width(crs: CRS) -> float:
    """How far x moves in one turn along the equator."""
    if crs.is_geographic:
        return full_turn(crs)
    geographic = parse_crs(to_pyproj(horizontal_part(crs)).geodetic_crs)
    xs, _ = transformer(geographic, crs, force_over=True).transform([0, full_turn(geographic)], [0, 0])
    return float(abs(xs[1] - xs[0]))


def seam_shifts(crs: CRS, left: float, right: float) -> list[float]:
    """What moves the ends of a projected raster onto the world map, where they lie past its sides."""
    if not crs.is_projected or not 0 < (width := world_width(crs)) < math.inf or width < abs(right - left) / 2:
        return []
    centre = float(crs.to_dict().get("x_0", 0)) / float(crs.linear_units_factor[1])
    return [-width] * (max(left, right) > centre + width / 2) + [width] * (min(left, right) < centre - width / 2)

"""What follows from a header's transform, GCPs and RPCs."""

import math
from typing import NamedTuple

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.windows import Window

from nfcodec.errors import NfzError
from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box
from nfcodec.raster.crs import full_turn, parse_crs

MAX_COORDINATE = 1e100  # Products of two must stay far inside float64.
PERIOD_TOLERANCE = 0.05  # In cells. Cell sizes such as 0.0833333 are rounded.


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


def check_regular(raster: Raster, name: str) -> None:
    if raster.variable and raster.variable.irregular:
        reason = f"{name} has irregular coordinates ({raster.variable.irregular}), which no transform describes"
        raise NfzError(f"{reason}; open it with xarray, or decompress it to a .nc file")


def assign_crs(raster: Raster, crs: str) -> None:
    if raster.gcps and raster.transform is None:
        raster.gcp_crs = crs
    else:
        raster.crs = crs
    raster.wrap = wrap_period(raster)


def parse_rpcs(tags: dict[str, str], name: str) -> RPC:
    try:
        return RPC.from_gdal(tags)
    except (KeyError, IndexError, ValueError, TypeError):
        raise NfzError(f"{name} has RPCs that are empty or incomplete") from None


def control_points(raster: Raster) -> list[GroundControlPoint]:
    return [
        GroundControlPoint(point.row, point.col, point.x, point.y, point.z, point.id, point.info)
        for point in raster.gcps
    ]


def turn_in_units(raster: Raster) -> float | None:
    """A full turn in the raster's units, if they are longitude and latitude on axes that are not rotated."""
    if raster.transform is None or raster.transform[1] or raster.transform[3]:
        return None
    if raster.crs:
        crs = parse_crs(raster.crs)
        return full_turn(crs) if crs.is_geographic else None
    # With no CRS, only a grid that fits the globe's 360 degrees is taken for one.
    across, _, left, _, down, top = raster.transform
    outer_latitudes = (top + down / 2, top + down * (raster.height - 0.5))
    spans_turn = -1e-3 < abs(across) * raster.width - 360 < abs(across) + 1e-3
    on_globe = abs(left) <= 361 and max(map(abs, outer_latitudes)) <= 90.001
    return 360.0 if spans_turn and on_globe and raster.height > 1 and top != 0 else None


def wrap_period(raster: Raster) -> int:
    """The columns in one turn, if the raster goes all the way around; or else 0."""
    turn = turn_in_units(raster)
    if not (turn and raster.transform and raster.transform[0]):
        return 0
    period = min(turn / abs(raster.transform[0]), raster.width + 1)
    return round(period) if abs(period - round(period)) < PERIOD_TOLERANCE and round(period) <= raster.width else 0


class Latitudes(NamedTuple):
    """Those of the rows of a longitude/latitude grid."""

    top: float
    down: float
    turn: float

    @classmethod
    def of(cls, raster: Raster) -> "Latitudes | None":
        turn = turn_in_units(raster)
        return cls(raster.transform[5], raster.transform[4], turn) if turn and raster.transform else None

    def radians(self, rows: np.ndarray) -> np.ndarray:
        return ((self.top + rows * self.down) * math.tau / self.turn).clip(-math.pi / 2, math.pi / 2)


def row_areas(latitudes: Latitudes | None, box: Box) -> np.ndarray:
    """The relative area of a cell in each row of a box."""
    if latitudes is None:
        return np.ones(box.shape[0])
    return np.cos(latitudes.radians(np.arange(box.top, box.bottom) + 0.5))


def window_of(box: Box) -> Window:
    return Window(box.left, box.top, box.shape[1], box.shape[0])

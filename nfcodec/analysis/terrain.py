"""Slopes and pits. Heights have their rows and columns last."""

import math
from collections.abc import Callable

import numpy as np

from nfcodec.format.header import Raster
from nfcodec.raster.crs import parse_crs, to_pyproj
from nfcodec.raster.georeferencing import Latitudes

EARTH_RADIUS = 6_371_000.0


def cell_sizes(raster: Raster) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """From positions in rows to the cells' height and widths: in metres for longitude/latitude, else in CRS units."""
    across, shear, _, turned, down, _ = raster.transform or (1, 0, 0, 0, 1, 0)
    height = math.hypot(shear, down) or 1.0
    width = math.hypot(across, turned) or 1.0
    if not (latitudes := Latitudes.of(raster)):
        return lambda rows: (height, np.full(len(rows), width))
    body = to_pyproj(parse_crs(raster.crs)).ellipsoid if raster.crs else None
    metres = (body.semi_major_metre if body else EARTH_RADIUS) * math.tau / latitudes.turn
    return lambda rows: (height * metres, width * metres * np.maximum(np.cos(latitudes.radians(rows)), 0.01))


def gradients(heights: np.ndarray, cell: tuple[float, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Down and right, for all but the outermost cells. `cell` is for those rows."""
    down = (heights[..., 2:, 1:-1] - heights[..., :-2, 1:-1]) / (2 * cell[0])
    return down, (heights[..., 1:-1, 2:] - heights[..., 1:-1, :-2]) / (2 * cell[1][:, None])


def slope_degrees(heights: np.ndarray, cell: tuple[float, np.ndarray]) -> np.ndarray:
    down, right = gradients(heights, cell)
    return np.degrees(np.arctan(np.sqrt(down * down + right * right)))


def pits(heights: np.ndarray, depth: float = 0.0) -> np.ndarray:
    """Inner cells that are lower than all eight neighbours, by more than `depth`."""
    beside = np.minimum(heights[..., :-2], heights[..., 2:])
    threes = np.minimum(beside, heights[..., 1:-1])
    above_and_below = np.minimum(threes[..., :-2, :], threes[..., 2:, :])
    return heights[..., 1:-1, 1:-1] + depth < np.minimum(beside[..., 1:-1, :], above_and_below)


def spikes(heights: np.ndarray, height: float) -> np.ndarray:
    """Inner cells that are above or below all eight neighbours by more than `height`."""
    return np.asarray(pits(heights, height) | pits(-heights, height))

"""Where a variable lies on the ground: its rows and columns, its transform and its CRS."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyproj
import xarray
from affine import Affine
from rasterio.crs import CRS

from nfcodec.errors import OptionError
from nfcodec.raster.cf_grid import GRID_MAPPING
from nfcodec.raster.crs import parse_crs, to_pyproj

_DEGREES = {"Y": re.compile(r"(?i)degrees?[_ ]?n(orth)?"), "X": re.compile(r"(?i)degrees?[_ ]?e(ast)?")}
_GEOGRAPHIC_NAMES = {"Y": "latitude", "X": "longitude"}
_STANDARD_NAMES = {
    "Y": ("latitude", "grid_latitude", "projection_y_coordinate", "projection_y_angular_coordinate"),
    "X": ("longitude", "grid_longitude", "projection_x_coordinate", "projection_x_angular_coordinate"),
}
_NAMES = {
    "Y": ("y", "lat", "latitude", "rlat", "northing", "south_north"),
    "X": ("x", "lon", "long", "longitude", "rlon", "easting", "west_east"),
}
_METRES = {"m": 1.0, "meter": 1.0, "metre": 1.0, "km": 1000.0, "kilometer": 1000.0, "kilometre": 1000.0}
# How far a coordinate may be from its place on an even grid, in cells, beyond what its digits explain.
TOLERANCE = 1e-3
MAX_ROUNDING = 0.01  # In cells, of coordinates that were written with few decimals.
MAX_TOLERANCE = 0.25


class Placement(NamedTuple):
    axes: list[int]
    reversed: list[int]
    crs: CRS | None = None
    transform: Affine | None = None
    irregular: str | None = None


def _is_geographic(variable: xarray.Variable, axis: str) -> bool:
    attributes = variable.attrs
    named = str(attributes.get("standard_name"))
    if named in _STANDARD_NAMES[axis]:
        return named == _GEOGRAPHIC_NAMES[axis]
    return bool(_DEGREES[axis].fullmatch(str(attributes.get("units")).strip()))


def _dimension_for(axis: str, dataset: xarray.Dataset, dimensions: list[str]) -> str | None:
    """A coordinate's attributes count for more than its name."""
    for name in dimensions:
        if name in dataset.variables:
            coordinate = dataset.variables[name]
            declared = str(coordinate.attrs.get("axis")).upper() == axis
            if (
                declared
                or _is_geographic(coordinate, axis)
                or coordinate.attrs.get("standard_name") in _STANDARD_NAMES[axis]
            ):
                return name
    return next((name for name in dimensions if name.lower() in _NAMES[axis]), None)


def _auxiliary(dataset: xarray.Dataset, dimensions: list[str]) -> dict[str, xarray.Variable]:
    """Latitudes and longitudes that are no dimension's own coordinate."""
    return {
        str(name): variable
        for name, variable in dataset.variables.items()
        if name not in dimensions
        and variable.ndim
        and set(variable.dims) <= set(dimensions)
        and (any(_is_geographic(variable, axis) for axis in "YX") or str(name).lower() in (*_NAMES["Y"], *_NAMES["X"]))
    }


def _grid_dimensions(dataset: xarray.Dataset, dimensions: list[str]) -> list[str]:
    found = [_dimension_for(axis, dataset, dimensions) for axis in "YX"]
    if found[0] and found[1] and found[0] != found[1]:
        return [found[0], found[1]]
    planes = [variable.dims for variable in _auxiliary(dataset, dimensions).values() if variable.ndim == 2]
    return list(map(str, planes[0])) if planes else dimensions[-2:]


def _grid_mapping(dataset: xarray.Dataset, variable: xarray.Variable) -> dict:
    """The attribute may name several, as in "crs: x y wgs84: lat lon"; the first is that of the axes."""
    named = re.split(r"[:\s]", str(variable.attrs.get("grid_mapping", "")).strip())[0]
    name = next((name for name in (named, GRID_MAPPING, "crs") if name in dataset.variables), None)
    return {} if name is None else dataset.variables[name].attrs


def _declared_crs(mapping: dict, variable: xarray.Variable) -> CRS | None:
    for text in (mapping.get("crs_wkt"), mapping.get("spatial_ref")):
        if isinstance(text, str):
            with suppress(OptionError):
                return parse_crs(text)
    if "grid_mapping_name" in mapping:
        with suppress(pyproj.exceptions.CRSError, KeyError, OptionError):
            return parse_crs(pyproj.CRS.from_cf(mapping).to_wkt())
    # GDAL's parser would open a file name or a URL.
    if re.match(r"(?i)epsg:\d+$|\+(proj|init)=|\w+\[", text := str(variable.attrs.get("crs"))):
        with suppress(OptionError):
            return parse_crs(text)
    return None


def _declared_transform(mapping: dict) -> Affine | None:
    with suppress(ValueError, TypeError):
        return Affine.from_gdal(*map(float, str(mapping.get("GeoTransform")).split()))
    return None


def _to_crs_units(coordinate: xarray.Variable, crs: CRS | None, mapping: dict) -> float:
    unit = str(coordinate.attrs.get("units", "")).lower().removesuffix("s")
    if crs is None or not crs.is_projected:
        return 1.0
    if unit in ("rad", "radian") and "perspective_point_height" in mapping:
        return float(mapping["perspective_point_height"])
    return _METRES[unit] / float(crs.linear_units_factor[1]) if unit in _METRES else 1.0


class _Line(NamedTuple):
    """A coordinate's values, with how far its digits may have moved them."""

    values: np.ndarray
    precision: float

    @classmethod
    def of(cls, coordinate: xarray.Variable, factor: float, is_longitude: bool) -> "_Line":
        stored = coordinate.values
        scale, offset = (float(coordinate.attrs.get(*item)) for item in (("scale_factor", 1), ("add_offset", 0)))
        values = stored.astype(float)
        precision = 0.0
        if stored.dtype.kind == "f":
            precision = 2 * float(np.spacing(np.abs(stored).max()))
            # A float32 of 0.1 was meant to be 0.1.
            values[[0, -1]] = [float(str(stored[at])) for at in (0, -1)]
        values = values * scale + offset
        return cls(
            (np.unwrap(values, period=360) if is_longitude else values) * factor, precision * abs(scale * factor)
        )

    def fits(self, edge: float, step: float) -> bool:
        tolerance = TOLERANCE * abs(step) + self.precision
        for decimals in range(7):
            is_fine = 10.0**-decimals <= MAX_ROUNDING * abs(step)
            if is_fine and np.abs(self.values - self.values.round(decimals)).max() <= self.precision:
                tolerance += 10.0**-decimals
                break
        misfit = np.abs(self.values - (edge + step * (np.arange(len(self.values)) + 0.5))).max()
        return bool(misfit < min(tolerance, MAX_TOLERANCE * abs(step)))

    def step(self) -> float:
        """0 if it has only one value."""
        return float(self.values[-1] - self.values[0]) / max(len(self.values) - 1, 1)


def _agrees_with_planes(transform: Affine, dataset: xarray.Dataset, grid: list[str]) -> bool:
    """rioxarray gives a rotated raster 2-D coordinates, and leaves its transform as it is when that is sliced."""
    if "xc" not in dataset.variables or set(dataset["xc"].dims) != set(grid):
        return True
    xs = dataset.variables["xc"].transpose(*grid)
    corners = [(0, 0), (xs.shape[0] - 1, xs.shape[1] - 1)]
    cell = abs(transform.determinant) ** 0.5
    return all(abs(float(xs[at]) - (transform @ (at[1] + 0.5, at[0] + 0.5))[0]) < TOLERANCE * cell for at in corners)


def place(dataset: xarray.Dataset, name: str) -> Placement:
    """`dataset` is as it is stored, with nothing decoded."""
    variable = dataset.variables[name]
    dimensions = list(map(str, variable.dims))
    grid = _grid_dimensions(dataset, dimensions)
    axes = list(map(dimensions.index, grid))
    if len(grid) < 2:
        return Placement(axes, [])
    mapping = _grid_mapping(dataset, variable)
    crs = _declared_crs(mapping, variable)
    declared = _declared_transform(mapping)
    coordinates = [dataset.variables.get(dimension) for dimension in grid]
    usable = [
        coordinate
        for coordinate in coordinates
        if coordinate is not None
        and coordinate.ndim == 1
        and coordinate.dtype.kind in "iuf"
        and " since " not in str(coordinate.attrs.get("units"))
    ]
    auxiliary = _auxiliary(dataset.drop_vars(name), dimensions)
    by_cell = f"its cells are placed by {' and '.join(auxiliary)}" if auxiliary else None
    if len(usable) < 2:
        if declared is not None and _agrees_with_planes(declared, dataset, grid):
            return Placement(axes, [], crs, declared)
        return Placement(axes, [], crs, irregular="its cells are placed by xc and yc" if declared else by_cell)
    geographic = all(map(_is_geographic, usable, "YX"))
    if geographic and crs is not None and crs.is_projected:
        crs = parse_crs(to_pyproj(crs).geodetic_crs)
    elif geographic and crs is None:
        crs = parse_crs(4326)
    elif crs is None and by_cell:  # Its axes count cells, or are in a projection that it does not name.
        return Placement(axes, [], irregular=by_cell)
    lines = [
        _Line.of(coordinate, _to_crs_units(coordinate, crs, mapping), geographic and axis == "X")
        for coordinate, axis in zip(usable, "YX", strict=True)
    ]
    return _on_lines(lines, grid, axes, crs, declared)


def _on_lines(
    lines: list[_Line], grid: list[str], axes: list[int], crs: CRS | None, declared: Affine | None
) -> Placement:
    """North up and west first. A declared transform has more digits, but may be that of the array before slicing."""
    guesses = [(declared.f, declared.e), (declared.c, declared.a)] if declared is not None else [(0.0, 0.0)] * 2
    known_step = next(filter(None, (line.step() for line in lines)), 1.0)
    reversed_axes = []
    spans = []
    uneven = []
    for line, (edge, step), name, axis, direction in zip(lines, guesses, grid, axes, (-1, 1), strict=True):
        if not line.fits(edge, step):
            step = line.step() if len(line.values) > 1 else step or direction * abs(known_step)
            edge = float(line.values[0]) - step / 2
        if not line.fits(edge, step):
            uneven.append(name)
        if step * direction < 0:
            reversed_axes.append(axis)
            edge += step * len(line.values)
            step = -step
        spans.append((edge, step))
    if uneven:
        return Placement(axes, reversed_axes, crs, irregular=f"the steps of {' and '.join(uneven)} are uneven")
    (top, down), (left, across) = spans
    return Placement(axes, reversed_axes, crs, Affine(across, 0, left, 0, down, top))

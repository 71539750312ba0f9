"""A netCDF file's variables, as sources."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import netCDF4
import numpy as np
import xarray
from rasterio.crs import CRS

from nfcodec.cf.data_arrays import with_grid_mapping
from nfcodec.cf.source import VariableSource
from nfcodec.errors import NfzError, explained
from nfcodec.format.validity import Nodata
from nfcodec.gdal.sources.dataset import choose
from nfcodec.raster.variable_layout import Slab

# The netCDF library is not safe across threads, and xarray locks only some of its calls.
LIBRARY_LOCK = threading.RLock()
_REFERENCES = ("coordinates", "bounds", "climatology", "grid_mapping")
_ERRORS = (RuntimeError, ValueError, KeyError, AttributeError)


def _padded(size: int) -> int:
    return -(-size // 4) * 4


def _attribute_bytes(owner: Any) -> int:
    values = {key: owner.getncattr(key) for key in owner.ncattrs()}
    sizes = {key: len(value) if isinstance(value, str | bytes) else value.nbytes for key, value in values.items()}
    return 8 + sum(12 + _padded(len(key)) + _padded(size) for key, size in sizes.items())


def _least_bytes(file: netCDF4.Dataset) -> int:
    """Of a whole file in one of the classic formats. The library gives zeros for what a cut one lacks."""
    if not file.data_model.startswith("NETCDF3"):
        return 0
    least = 24 + _attribute_bytes(file) + sum(8 + _padded(len(key)) for key in file.dimensions)
    for key, variable in file.variables.items():
        least += 20 + _padded(len(key)) + 4 * variable.ndim + _attribute_bytes(variable)
        least += math.prod(variable.shape) * variable.dtype.itemsize
    return least


def _group_paths(group: Any) -> list[str]:
    return [group.path, *(path for inner in group.groups.values() for path in _group_paths(inner))]


def _referenced(dataset: xarray.Dataset, keys: tuple[str, ...]) -> set[str]:
    owners = [dataset.attrs, *(variable.attrs for variable in dataset.variables.values())]
    return {word.rstrip(":") for owner in owners for key in keys for word in str(owner.get(key, "")).split()}


def _gridded(dataset: xarray.Dataset) -> list[str]:
    """Those that hold data, and not coordinates. Where none has two dimensions, those with one count."""
    described = _referenced(dataset, _REFERENCES)
    data = {str(key): v for key, v in dataset.data_vars.items() if key not in described and v.dtype.kind in "iuf"}
    names = [key for key, variable in data.items() if variable.ndim >= 2]
    units = {key: str(data[key].attrs.get("units")) for key in names}
    not_places = [key for key in names if not units[key].startswith(("degrees_e", "degrees_n"))]
    return not_places or names or [key for key, variable in data.items() if variable.ndim]


def _with_companions(dataset: xarray.Dataset, name: str) -> xarray.Dataset:
    """The variable with all that is not gridded data and lies along its dimensions, and the bounds of those."""
    dimensions = set(dataset[name].dims)
    coordinates = _referenced(dataset, ("coordinates",))
    others = set(_gridded(dataset)) - {name}
    kept = set()
    for key, variable in dataset.variables.items():
        own_dimensions = variable.dims[:-1] if variable.dtype.kind == "S" else variable.dims
        if key not in others and set(own_dimensions) <= dimensions:
            kept |= {key, *(variable.attrs.get(reference) for reference in ("bounds", "climatology"))}
    found = dataset.drop_vars([key for key in dataset.variables if key not in kept])
    # xarray makes a coordinate of whatever any variable names as one.
    if unnamed := (coordinates & set(map(str, found.variables))) - _referenced(found, ("coordinates",)) - {name}:
        named = str(found.attrs.get("coordinates", "")).split()
        found = found.assign_attrs(coordinates=" ".join([*named, *sorted(unnamed)]))
    return found


def _with_inherited(groups: dict[str, xarray.Dataset], group: str) -> xarray.Dataset:
    dataset = groups[group]
    for parent in (groups[str(path)] for path in PurePosixPath(group).parents):
        inherited = {
            key: variable
            for key, variable in parent.variables.items()
            if key not in dataset.variables
            and key not in _gridded(parent)
            and all(dataset.sizes.get(dimension) == size for dimension, size in variable.sizes.items())
        }
        dataset = dataset.assign(inherited)
        dataset.attrs = parent.attrs | dataset.attrs
    return dataset


@contextmanager
def _opened(path: Path, name: str) -> Iterator[dict[str, tuple[xarray.Dataset, str]]]:
    """For each gridded variable, its group and its name in that."""

    groups: dict[str, xarray.Dataset] = {}

    def close() -> None:
        with LIBRARY_LOCK:
            for group in groups.values():
                group.close()

    with ExitStack() as stack:
        with LIBRARY_LOCK, explained(f"cannot read {name}", *_ERRORS):
            with netCDF4.Dataset(path) as file:
                if path.stat().st_size < _least_bytes(file):
                    raise NfzError(f"{name} is cut short: it has fewer values than its header says")
                paths = _group_paths(file)
            stack.callback(close)
            for group in paths:
                groups[group] = xarray.open_dataset(path, engine="netcdf4", group=group, decode_cf=False, cache=False)
            variables = {
                str(PurePosixPath(group, key)).lstrip("/"): (_with_inherited(groups, group), key)
                for group, dataset in groups.items()
                for key in _gridded(dataset)
            }
        if any(dataset[key].ndim > 1 for dataset, key in variables.values()):
            variables = {path: (dataset, key) for path, (dataset, key) in variables.items() if dataset[key].ndim > 1}
        if not variables:
            raise NfzError(f"{name} has no gridded variable")
        yield variables


def _read(stored: xarray.Variable, name: str, slab: Slab) -> np.ndarray:
    with LIBRARY_LOCK, explained(f"cannot read {name}", *_ERRORS):
        return np.asarray(stored[slab].values)


def variable_names(path: Path, name: str) -> list[str]:
    with _opened(path, name) as variables:
        return list(variables)


@contextmanager
def open_netcdf_source(
    path: Path, name: str, variable: str | None, nodata: Nodata, crs: CRS | None
) -> Iterator[VariableSource]:
    with _opened(path, name) as variables:
        by_own_name = [full for full, (_, key) in variables.items() if variable in (None, key, f"/{full}")]
        dataset, key = choose(variables, by_own_name[0] if len(by_own_name) == 1 else variable, name, "variable")
        with LIBRARY_LOCK, explained(f"cannot read {name}", *_ERRORS):
            dataset = _with_companions(dataset, key)
            for other, companion in dataset.variables.items():
                if other != key:
                    companion.load()
        stored = dataset.variables[key]

        # A byte has no value to spare, so netCDF gives it no default fill value.
        default_fill: Any = netCDF4.default_fillvals.get(stored.dtype.str[1:]) if stored.dtype.itemsize > 1 else None
        dataset = with_grid_mapping(dataset, key, crs) if crs else dataset
        yield VariableSource(dataset, key, partial(_read, stored, name), name, nodata, default_fill)

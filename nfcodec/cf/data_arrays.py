"""A DataArray as the dataset that a netCDF file would hold."""

import sys
from functools import partial
from typing import Any

import numpy as np
import xarray
from affine import Affine
from rasterio.crs import CRS
from xarray.conventions import decode_cf_variable, encode_cf_variable

from nfcodec.cf.source import VariableSource, blocks
from nfcodec.errors import NfzError, explained
from nfcodec.format.validity import Nodata
from nfcodec.raster.cf_grid import GRID_MAPPING, grid_mapping_attributes
from nfcodec.raster.variable_layout import Slab
from nfcodec.runtime.overrides import ignoring

PACKING = ("dtype", "scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
TIME_ENCODING = ("units", "calendar")
_without_warnings = ignoring(xarray.SerializationWarning, UserWarning)


def _encoded(variable: xarray.Variable, encoding: dict[str, Any]) -> xarray.Variable:
    plain = xarray.Variable(variable.dims, variable.data, variable.attrs, encoding)
    if not encoding and variable.dtype.kind in "biufcSU":
        return plain
    with _without_warnings(1), np.errstate(all="ignore"):
        # xarray would otherwise give every float a fill value.
        plain.encoding.setdefault("_FillValue", None)
        stored: xarray.Variable = encode_cf_variable(plain)
        return stored


def _computed(variable: xarray.Variable) -> xarray.Variable:
    """On a Dask worker it is computed there, since a task that waits for other tasks may hold the last free thread."""
    distributed = sys.modules.get("distributed")
    on_worker = distributed is not None and hasattr(distributed.worker.thread_state, "execution_state")
    return variable.compute(scheduler="synchronous") if on_worker and variable.chunks else variable.compute()


def _read(variable: xarray.Variable, encoding: dict[str, Any], slab: Slab) -> np.ndarray:
    return np.asarray(_encoded(_computed(variable[slab]), encoding).values)


def _survives(variable: xarray.Variable, encoding: dict[str, Any]) -> bool:
    """An encoding stays with an array whose values have been changed, and may then no longer hold them."""
    variable = _computed(variable)
    try:
        with _without_warnings(1), np.errstate(all="ignore"):
            decoded = decode_cf_variable("", _encoded(variable, encoding), decode_timedelta=variable.dtype.kind == "m")
            return bool(decoded.equals(variable))
    except (ValueError, TypeError, OverflowError):
        return False


def _encoding(variable: xarray.Variable, keys: tuple[str, ...]) -> dict[str, Any]:
    encoding = {key: variable.encoding[key] for key in keys if variable.encoding.get(key) is not None}
    return {} if encoding.keys() == {"dtype"} and encoding["dtype"] == variable.dtype else encoding


def _coordinate(name: str, variable: xarray.Variable) -> xarray.Variable:
    variable = xarray.Variable(variable.dims, np.asarray(variable.values), variable.attrs, variable.encoding)
    encoding = _encoding(variable, PACKING + TIME_ENCODING) if variable.dtype.kind not in "SU" else {}
    if variable.dtype.kind == "O" and all(isinstance(item, str) for item in variable.values.flat):
        return variable
    with explained(f"the coordinate {name} cannot be stored", ValueError, TypeError, NotImplementedError):
        return _encoded(variable, encoding if _survives(variable, encoding) else {})


def with_grid_mapping(dataset: xarray.Dataset, name: str, crs: CRS, transform: Affine | None = None) -> xarray.Dataset:
    """With a grid mapping for this CRS in place of the variable's own."""
    dataset = dataset.copy()
    attributes = dataset.variables[name].attrs
    key = str(attributes.get("grid_mapping", GRID_MAPPING))
    key = key if key in dataset.variables else GRID_MAPPING
    earlier = dataset.variables[key].attrs if key in dataset.variables else {}
    kept = {"GeoTransform": earlier["GeoTransform"]} if "GeoTransform" in earlier else {}
    attributes["grid_mapping"] = key
    attributes["coordinates"] = " ".join(dict.fromkeys([*attributes.get("coordinates", "").split(), key]))
    dataset[key] = xarray.Variable((), np.int64(0), kept | grid_mapping_attributes(crs, transform))
    return dataset


def data_array_source(
    array: xarray.DataArray, nodata: Nodata, crs: CRS | None, packs: bool, lossy: bool
) -> VariableSource:
    """If it `packs`, an array that xarray has unpacked is stored as its file had it."""
    name = "band_data" if array.name is None else str(array.name)
    if name in array.coords:
        raise NfzError(f"the array has the name of its coordinate {name}; rename it")
    if not array.size or array.dtype.kind not in "biufc":
        raise NfzError(f"the array is empty, or its type {array.dtype} is not supported")
    variable = array.variable
    encoding = _encoding(variable, PACKING) if packs and array.dtype.kind != "b" else {}
    # A bound is in stored values. With such a scale, it would be looser than it looks.
    too_coarse = lossy and np.abs(encoding.get("scale_factor", 1)).max() > 1
    if encoding and (too_coarse or not all(_survives(variable[slab], encoding) for slab in blocks(variable))):
        encoding = {}

    read = partial(_read, variable, encoding)
    sample = _encoded(xarray.Variable("cell", np.zeros(1, variable.dtype), variable.attrs), encoding)
    attributes = dict(sample.attrs)
    was_masked = not encoding and array.dtype.kind == "f" and variable.encoding.get("_FillValue") is not None
    if was_masked and not {"_FillValue", "missing_value"} & set(attributes):
        attributes["_FillValue"] = array.dtype.type(np.nan)
    if mapping := variable.encoding.get("grid_mapping"):
        attributes.setdefault("grid_mapping", mapping)
    global_attributes = {}
    if others := [str(key) for key in array.coords if key not in array.dims]:
        global_attributes["coordinates"] = " ".join(others)
    stored = variable.copy(deep=False) if sample.dtype == variable.dtype else _stand_in(variable, sample.dtype)
    stored.attrs = attributes
    companions = {key: _coordinate(str(key), coordinate.variable) for key, coordinate in array.coords.items()}
    dataset = xarray.Dataset({name: stored}, xarray.Coordinates(companions, indexes={}), global_attributes)
    source = VariableSource(with_grid_mapping(dataset, name, crs) if crs else dataset, name, read, "the array", nodata)
    assert source.raster.variable is not None
    source.raster.variable.from_memory = True
    return source


def _stand_in(variable: xarray.Variable, dtype: np.dtype) -> xarray.Variable:
    """It has the stored type and the variable's chunks. Nothing reads its values."""
    if variable.chunks:
        return xarray.Variable(variable.dims, variable.data.astype(dtype))
    return xarray.Variable(variable.dims, np.broadcast_to(np.zeros((), dtype), variable.shape))

"""Writes a .nfz's variable as a netCDF file, and reads that back."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
from affine import Affine
from msgspec.structs import replace

from nfcodec.cf.netcdf import LIBRARY_LOCK
from nfcodec.errors import NfzError, explained
from nfcodec.format.header import LOSS_TAG, Raster
from nfcodec.format.variable import Variable
from nfcodec.gdal.export.writing import STRIP_BYTES, CellSource
from nfcodec.raster.cf_grid import GRID_MAPPING, axis_attributes, centres, grid_mapping_attributes
from nfcodec.raster.crs import parse_crs
from nfcodec.raster.strips import Strip, strips_of
from nfcodec.raster.variable_layout import Slab, as_variable, slabs_of
from nfcodec.reader.file import NfzFile
from nfcodec.reader.variables import array_of, attributes_of
from nfcodec.runtime.progress import Progress, reported

CHUNK_SIDE = 512
MIN_CHUNK_CELLS = 2**14
DEFLATE_LEVEL = 1
_ERRORS = (RuntimeError, ValueError, TypeError, AttributeError)
# On another grid or in another type, one fill value takes the place of these.
_MISSING = ("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max", "_Unsigned", "actual_range")


class _Array(NamedTuple):
    dimensions: list[str]
    values: np.ndarray
    attributes: dict[str, Any]


def _define(output: Any, name: str, dimensions: list[str], dtype: np.dtype, attributes: dict, **storage: Any) -> Any:
    attributes = dict(attributes)
    if dtype.kind == "b":  # As xarray stores it.
        dtype = np.dtype("int8")
        attributes["dtype"] = "bool"
    with explained(f"netCDF cannot hold {name}", *_ERRORS):
        fill = attributes.pop("_FillValue", None)
        variable = output.createVariable(
            name, str if dtype.kind in "UO" else dtype, dimensions, fill_value=fill, **storage
        )
        variable.set_auto_maskandscale(False)
        variable.set_auto_chartostring(False)
    _set_attributes(variable, attributes, name)
    return variable


def _set_attributes(owner: Any, attributes: dict[str, Any], name: str) -> None:
    for key, value in attributes.items():
        with explained(f"netCDF cannot hold the attribute {key} of {name}", *_ERRORS):
            owner.setncattr(key, list(value) if isinstance(value, tuple) else value)


class NetcdfWriter:
    def __init__(self, file: NfzFile, raster: Raster, cells: CellSource, progress: Progress) -> None:
        """`raster` describes the output, which may have another grid or type than the file."""
        original = file.header.raster
        assert original.variable is not None
        self._raster = raster
        self._cells = cells
        self._progress = progress
        self._variable: Variable = original.variable
        self._attributes = attributes_of(file, self._variable.attributes)
        self._global_attributes = attributes_of(file, self._variable.global_attributes)
        if raster.earlier_loss:
            for attributes in (self._attributes, self._global_attributes):
                for key in [key for key in attributes if key.endswith(LOSS_TAG)]:
                    del attributes[key]
            self._global_attributes[LOSS_TAG] = f"{raster.earlier_loss!r}".removesuffix(".0")
        self._companions = {
            name: _Array(stored.dimensions, array_of(file, stored.values), attributes_of(file, stored.attributes))
            for name, stored in self._variable.companions.items()
        }
        self._dtype = self._variable.stored_type(raster.dtype)
        self._fill = None
        places = [(one.height, one.width, one.transform, one.crs) for one in (original, raster)]
        if places[0] != places[1]:
            self._move_grid(same_crs=original.crs == raster.crs)
        if places[0] != places[1] or (original.dtype != raster.dtype and original.dtype != "bool"):
            self._dtype = np.dtype(raster.dtype)
            nodata = raster.bands[0].nodata_value
            default = np.nan if self._dtype.kind == "f" else netCDF4.default_fillvals.get(self._dtype.str[1:])
            self._fill = self._dtype.type(default if nodata is None else nodata)
            self._attributes = {key: value for key, value in self._attributes.items() if key not in _MISSING}
            self._attributes["_FillValue"] = self._fill
        elif original.dtype == "bool":
            self._dtype = np.dtype(bool)

    def _move_grid(self, same_crs: bool) -> None:
        raster = self._raster
        variable = self._variable
        if len(variable.axes) < 2:
            raise NfzError(f"{variable.name} has no rows and columns, so netCDF takes it only on its own grid")
        crs = parse_crs(raster.crs) if raster.crs else None
        transform = Affine(*raster.transform) if raster.transform else Affine.identity()
        old_names = [variable.dimensions[axis] for axis in variable.axes]
        names = dict(zip("YX", old_names if same_crs else ("y", "x"), strict=True))
        shape = list(variable.shape)
        dimensions = list(variable.dimensions)
        for axis, name, side in zip(variable.axes, names.values(), (raster.height, raster.width), strict=True):
            shape[axis] = side
            dimensions[axis] = name
        self._variable = replace(variable, shape=shape, dimensions=dimensions, reversed=[], companions={})
        companions = {
            name: array
            for name, array in self._companions.items()
            if not set(array.dimensions) & set(old_names) and name != self._attributes.get("grid_mapping")
        }
        for letter, values in centres(transform, raster.height, raster.width).items():
            companions[names[letter]] = _Array([names[letter]], values, axis_attributes(crs)[letter])
        companions[GRID_MAPPING] = _Array([], np.array(0), grid_mapping_attributes(crs, transform))
        named = [name for name in str(self._attributes.get("coordinates", "")).split() if name in companions]
        self._attributes |= {
            "grid_mapping": GRID_MAPPING,
            "coordinates": " ".join(dict.fromkeys([*named, GRID_MAPPING])),
        }
        self._companions = companions

    def _chunks(self) -> list[int]:
        """A tile of one band, or of several if that is small."""
        variable = self._variable
        sides = [min(side, CHUNK_SIDE) if axis in variable.axes else 1 for axis, side in enumerate(variable.shape)]
        for axis in reversed(variable.step_axes):
            sides[axis] = min(variable.shape[axis], max(MIN_CHUNK_CELLS // int(np.prod(sides)), 1))
        return sides

    def _strips(self, stage: str) -> Iterator[Strip]:
        strips = strips_of(self._raster, (CHUNK_SIDE, CHUNK_SIDE), STRIP_BYTES // self._dtype.itemsize)
        return reported(strips, stage, len(strips), self._progress)

    def _parts(self) -> Iterator[tuple[Slab, np.ndarray]]:
        for bands, box in self._strips("decoding"):
            values, valid = self._cells(bands, box)
            if self._fill is not None:
                values = np.where(valid, values, self._fill)  # type: ignore[arg-type]
            for slab, count in slabs_of(self._variable, bands, box):
                part = as_variable(self._variable, values[:count], [span.stop - span.start for span in slab])
                yield slab, part.view("int8" if self._dtype.kind == "b" else self._dtype)
                values = values[count:]

    def write(self, path: Path) -> None:
        variable = self._variable
        name = str(variable.name)
        sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
        for array in self._companions.values():
            sizes |= dict(zip(array.dimensions, array.values.shape, strict=True))
        written = []
        with LIBRARY_LOCK, explained(f"cannot write {path}", RuntimeError):
            with netCDF4.Dataset(path, "w") as output:
                _set_attributes(output, self._global_attributes, "the file")
                for dimension, size in sizes.items():
                    output.createDimension(dimension, None if dimension in variable.unlimited else size)
                for key, (dimensions, values, attributes) in self._companions.items():
                    target = _define(output, key, dimensions, values.dtype, attributes)
                    target[...] = values.astype({"U": "object", "b": "int8"}.get(values.dtype.kind, values.dtype))
                storage = {"compression": "zlib", "complevel": DEFLATE_LEVEL, "chunksizes": self._chunks() or None}
                target = _define(output, name, variable.dimensions, self._dtype, self._attributes, **storage)
                for slab, values in self._parts():
                    target[slab or ...] = values
                    written.append((slab, zlib.crc32(values.tobytes())))
            with netCDF4.Dataset(path) as output:
                output.set_auto_maskandscale(False)
                for slab, checksum in reported(written, "checking", len(written), self._progress):
                    if zlib.crc32(output[name][slab or ...].tobytes()) != checksum:
                        raise NfzError(f"netCDF did not keep these values, so {path.name} was not written")

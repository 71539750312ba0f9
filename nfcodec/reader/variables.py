"""A variable's attributes and coordinates as Python and NumPy values, and as GDAL's tags."""

import math
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace

from nfcodec.errors import FormatError
from nfcodec.format.header import LOSS_TAG, Raster
from nfcodec.format.variable import Attribute, Attributes, Value, unpack_differences
from nfcodec.reader.arrays import decode
from nfcodec.reader.file import NfzFile

# These say how the variable is stored. In another format they would be applied twice, or point at nothing.
STORAGE_ATTRIBUTES = (
    "_FillValue", "missing_value", "scale_factor", "add_offset", "coordinates", "grid_mapping", "_Unsigned",
)  # fmt: skip
GRID_MAPPING_ATTRIBUTES = {"grid_mapping_name", "crs_wkt", "spatial_ref", "GeoTransform"}


def dtype_of(value: Value) -> np.dtype:
    if value.type == "text":
        return np.dtype(f"U{max((len(str(item)) for item in value.items), default=1)}")
    return np.dtype(value.type)


class Attachments(Protocol):
    """An open .nfz, or a source's."""

    @property
    def name(self) -> str: ...

    def attachment(self, attachment: int) -> bytes: ...


def array_of(file: Attachments, value: Value) -> np.ndarray:
    try:
        dtype = dtype_of(value)
        if dtype.kind in "UO":
            values = np.array(value.items, dtype)
        elif value.attachment is None:
            values = np.frombuffer(value.data, dtype.newbyteorder("<")).astype(dtype)
        elif value.coding == "nfz":
            values = decode_attachment(file.attachment(value.attachment), value)
        else:
            values = unpack_differences(file.attachment(value.attachment), dtype, math.prod(value.shape))
        return values.reshape(value.shape)
    except (ValueError, TypeError, FormatError) as error:
        raise FormatError(f"{file.name}: a coordinate or an attribute is damaged: {error}") from None


def decode_attachment(data: bytes, value: Value) -> np.ndarray:
    with NfzFile(data) as inner:
        raster = inner.header.raster
        if (raster.dtype, raster.cells) != (value.type, math.prod(value.shape)):
            raise FormatError("it is not the array that the header describes")
    return np.asarray(decode(data))


def attribute_of(file: Attachments, attribute: Attribute) -> Any:
    if not isinstance(attribute, Value):
        return attribute
    if attribute.type == "bytes":
        return attribute.data
    if attribute.type not in ("list", "tuple", "dict"):
        return array_of(file, attribute)[()]
    items = [attribute_of(file, item) for item in attribute.items]
    if attribute.type == "dict":
        return dict(zip(map(str, items[::2]), items[1::2], strict=False))
    return items if attribute.type == "list" else tuple(items)


def attributes_of(file: Attachments, attributes: Attributes) -> dict[str, Any]:
    return {name: attribute_of(file, attribute) for name, attribute in attributes.items()}


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple):
        return "{" + ",".join(map(_text, value)) + "}"
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def _tags(file: Attachments, attributes: Attributes, prefix: str = "") -> dict[str, str]:
    values = attributes_of(file, attributes).items()
    return {
        prefix + name: _text(value)
        for name, value in values
        if name not in STORAGE_ATTRIBUTES and not name.endswith(LOSS_TAG)
    }


def with_variable_tags(file: Attachments, raster: Raster) -> Raster:
    """The raster with its variable's attributes and steps as tags, named as GDAL names a netCDF's, and its scalars."""
    variable = raster.variable
    if variable is None or variable.name is None or "GRIB_VALID_TIME" in raster.bands[0].tags.get("", {}):
        return raster
    tags = _tags(file, variable.global_attributes, "NC_GLOBAL#")
    tags |= _tags(file, variable.attributes, "" if variable.from_memory else f"{variable.name}#")
    shared = {} if variable.from_memory else _tags(file, variable.attributes) | {"NETCDF_VARNAME": variable.name}
    for name, scalar in variable.companions.items():
        if not scalar.dimensions and not GRID_MAPPING_ATTRIBUTES & scalar.attributes.keys():
            tags[f"NETCDF_SCALAR_{name}"] = _text(array_of(file, scalar.values)[()])
            tags |= _tags(file, scalar.attributes, f"{name}#")
    steps = {}
    for axis in variable.step_axes:
        name = variable.dimensions[axis]
        values = np.arange(variable.shape[axis]) + 1
        if (companion := variable.companions.get(name)) and companion.dimensions == [name]:
            values = array_of(file, companion.values)
            tags |= _tags(file, companion.attributes, f"{name}#")
        steps[f"NETCDF_DIM_{name}"] = list(map(_text, values))
    bands = []
    for band, indices in zip(raster.bands, np.ndindex(*map(len, steps.values())), strict=True):
        place = {key: texts[index] for (key, texts), index in zip(steps.items(), indices, strict=True)}
        bands.append(replace(band, tags=band.tags | {"": shared | place | band.tags.get("", {})}))
    return replace(raster, bands=bands, tags=raster.tags | {"": tags | raster.tags.get("", {})})

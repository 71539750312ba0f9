"""A raster as the variable `band_data`, laid out as rioxarray does it."""

from typing import Any

import numpy as np
import xarray
from xarray.core import indexing
from xarray.indexes import RangeIndex

from nfcodec.cf.variables import OuterIndexed
from nfcodec.raster.cf_grid import GRID_MAPPING, grid_mapping_attributes
from nfcodec.reader.reader import Reader
from nfcodec.reader.selection import select
from nfcodec.reader.variables import STORAGE_ATTRIBUTES

DIMENSIONS = ("band", "y", "x")
SHORT_CHAIN = 4  # The bands of a longer one share a Dask chunk, since they decode together.
# A longer axis gets an index that computes its values. That can select only the nearest cell.
MAX_LISTED_COORDINATES = 2**21


class _Cells(OuterIndexed):
    def __init__(self, reader: Reader, mask_and_scale: bool) -> None:
        self._reader = reader
        self.shape = (reader.count, *reader.shape)
        raster = reader.tiles.raster
        self._masks = mask_and_scale and any(band.nodata or band.mask is not None for band in raster.bands)
        self._scales = mask_and_scale and any((band.scale, band.offset) != (1, 0) for band in raster.bands)
        self.dtype = np.result_type(raster.dtype, np.float32) if self._masks or self._scales else np.dtype(raster.dtype)
        if self._scales:
            self.dtype = np.result_type(self.dtype, np.float64)

    def read(self, indices: list[np.ndarray]) -> np.ndarray:
        bands, rows, columns = indices
        reader = self._reader
        values = select(reader.tiles, bands.tolist(), rows, columns, self.dtype, self._masks, reader.threads)
        if self._scales:
            values *= np.array(reader.scales)[bands, None, None]
            values += np.array(reader.offsets)[bands, None, None]
        return values


def _with_coordinates(dataset: xarray.Dataset, reader: Reader) -> xarray.Dataset:
    transform = reader.transform
    place = ((), 0, grid_mapping_attributes(reader.crs, transform))
    dataset = dataset.assign_coords({"band": list(reader.indexes), GRID_MAPPING: place})
    # One axis cannot give a rotated raster's coordinates; its transform does.
    if transform.b or transform.d:
        return dataset
    for name, edge, step in (("x", transform.c, transform.a), ("y", transform.f, transform.e)):
        count = dataset.sizes[name]
        if count <= MAX_LISTED_COORDINATES:
            dataset = dataset.assign_coords({name: edge + (np.arange(count) + 0.5) * step})
        else:
            index = RangeIndex.linspace(edge + step / 2, edge + (count + 0.5) * step, count, endpoint=False, dim=name)
            dataset = dataset.assign_coords(xarray.Coordinates.from_xindex(index))
    return dataset


def _one_or_all(values: tuple) -> Any:
    return values[0] if len(set(map(repr, values))) == 1 else values


def _variable(reader: Reader, mask_and_scale: bool) -> xarray.Variable:
    attributes: dict[str, Any] = {
        key: value for key, value in (reader.tags() | reader.tags(1)).items() if key not in STORAGE_ATTRIBUTES
    }
    for name, values in (("long_name", reader.descriptions), ("units", reader.units)):
        if any(values):
            attributes[name] = _one_or_all(tuple(value or "" for value in values))
    storage = {
        "scale_factor": _one_or_all(reader.scales),
        "add_offset": _one_or_all(reader.offsets),
        "_FillValue": _one_or_all(reader.nodatavals),
    }
    storage = {name: value for name, value in storage.items() if isinstance(value, int | float)}
    chain = len(reader.file.header.groups[0].planes)
    chunks = dict(zip(DIMENSIONS, (chain if chain > SHORT_CHAIN else 1, *reader.block_shapes[0]), strict=True))
    encoding = {
        "preferred_chunks": chunks,
        "grid_mapping": GRID_MAPPING,
        "rasterio_dtype": reader.dtypes[0],
        "source": reader.name,
    }
    if not mask_and_scale:
        attributes |= storage
    elif len(storage) == 3 or (
        len(storage) == 2
        and "_FillValue" not in storage
        and not any(band.nodata or band.mask for band in reader.tiles.raster.bands)
    ):
        encoding |= storage | {"dtype": reader.dtypes[0]}
    else:
        del encoding["rasterio_dtype"]  # The stored type could not hold these NaNs, or these bands' scales.
    return xarray.Variable(
        DIMENSIONS, indexing.LazilyIndexedArray(_Cells(reader, mask_and_scale)), attributes, encoding
    )


def band_dataset(reader: Reader, mask_and_scale: bool) -> xarray.Dataset:
    return _with_coordinates(xarray.Dataset({"band_data": _variable(reader, mask_and_scale)}), reader)

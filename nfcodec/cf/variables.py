"""A .nfz's variable as a lazy dataset, as its source stored it. xarray then decodes it as it would that source."""

from typing import Any

import numpy as np
import xarray
from xarray.backends import BackendArray
from xarray.core import indexing

from nfcodec.format.variable import Value
from nfcodec.raster.variable_layout import as_variable
from nfcodec.reader.reader import Reader
from nfcodec.reader.selection import select
from nfcodec.reader.variables import array_of, attributes_of, dtype_of


class OuterIndexed(BackendArray):
    shape: tuple[int, ...]

    def read(self, indices: list[np.ndarray]) -> np.ndarray:
        """All combinations of the positions along each dimension."""
        raise NotImplementedError

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read_key)

    def _read_key(self, key: tuple) -> np.ndarray:
        indices = [
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part) % size
            for part, size in zip(key, self.shape, strict=True)
        ]
        return self.read(indices)[*(0 if isinstance(part, int | np.integer) else slice(None) for part in key), ...]


class _StoredCells(OuterIndexed):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        raster = reader.tiles.raster
        assert raster.variable is not None
        self.shape = tuple(raster.variable.shape)
        self.dtype = raster.variable.stored_type(raster.dtype)

    def read(self, indices: list[np.ndarray]) -> np.ndarray:
        tiles = self._reader.tiles
        variable = tiles.raster.variable
        assert variable is not None
        bands = np.zeros(1, int)
        for axis in variable.step_axes:
            bands = np.add.outer(bands * self.shape[axis], indices[axis]).ravel()
        positions = [np.zeros(1, int)] * 2
        for axis in variable.axes:
            positions.append(self.shape[axis] - 1 - indices[axis] if axis in variable.reversed else indices[axis])
        rows, columns = positions[-2:]
        cells = select(tiles, bands.tolist(), rows, columns, np.dtype(tiles.raster.dtype), False, self._reader.threads)
        return as_variable(variable, cells.view(self.dtype), list(map(len, indices)), flip=False)


class _Coordinate(OuterIndexed):
    def __init__(self, reader: Reader, value: Value) -> None:
        self._reader = reader
        self._value = value
        self.shape = tuple(value.shape)
        self.dtype = dtype_of(value)

    def read(self, indices: list[np.ndarray]) -> np.ndarray:
        return array_of(self._reader.file, self._value)[np.ix_(*indices)]


def stored_dataset(reader: Reader) -> xarray.Dataset:
    file = reader.file
    variable = file.header.raster.variable
    assert variable is not None
    chunks = dict.fromkeys(variable.dimensions, 1)
    chain = max(len(group.planes) for group in file.header.groups)
    for axis in reversed(variable.step_axes):  # The bands of a chain decode together.
        chunks[variable.dimensions[axis]] = steps = max(min(chain, variable.shape[axis]), 1)
        chain //= steps
    for axis, side in zip(variable.axes[::-1], reader.block_shapes[0][::-1], strict=False):
        whole, rest = divmod(variable.shape[axis], side)
        sizes = (side,) * whole + (rest,) * (rest > 0)
        chunks[variable.dimensions[axis]] = sizes[::-1] if axis in variable.reversed else sizes  # type: ignore[assignment]
    cells = indexing.LazilyIndexedArray(_StoredCells(reader))
    encoding = {"preferred_chunks": chunks, "source": reader.name}
    variables = {
        variable.name: xarray.Variable(variable.dimensions, cells, attributes_of(file, variable.attributes), encoding)
    }
    small = [one.values for one in variable.companions.values() if len(one.dimensions) < 2]
    with file.expecting(file.attachment_chunk(value.attachment) for value in small if value.attachment is not None):
        for name, companion in variable.companions.items():
            values: Any = companion.values
            is_lazy = values.attachment is not None and values not in small
            values = indexing.LazilyIndexedArray(_Coordinate(reader, values)) if is_lazy else array_of(file, values)
            variables[name] = xarray.Variable(companion.dimensions, values, attributes_of(file, companion.attributes))
    dataset = xarray.Dataset(variables, attrs=attributes_of(file, variable.global_attributes))
    dataset.encoding["unlimited_dims"] = set(variable.unlimited)
    return dataset

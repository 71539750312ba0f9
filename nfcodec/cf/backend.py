"""`xarray.open_dataset("dem.nfz")`, laid out as rioxarray does it.

xarray imports this module whenever it looks for backends, so the decoder is imported only on use.
"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from nfcodec.names import is_nfz_name

if TYPE_CHECKING:
    from nfcodec.reader.reader import Reader

DIMENSIONS = ("band", "y", "x")
# netCDF sources carry these as tags, and xarray would apply them a second time.
DECODING_TAGS = (
    "_FillValue",
    "missing_value",
    "scale_factor",
    "add_offset",
    "coordinates",
    "grid_mapping",
    "_Unsigned",
)


class _Cells(BackendArray):
    def __init__(self, reader: "Reader", mask_and_scale: bool) -> None:
        self._reader = reader
        self.shape = (reader.count, *reader.shape)
        raster = reader.tiles.raster
        self._masks = mask_and_scale and any(band.nodata or band.mask is not None for band in raster.bands)
        self._scales = mask_and_scale and any((band.scale, band.offset) != (1, 0) for band in raster.bands)
        self.dtype = np.result_type(raster.dtype, np.float32) if self._masks or self._scales else np.dtype(raster.dtype)
        if self._scales:
            self.dtype = np.result_type(self.dtype, np.float64)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        from nfcodec.reader.selection import select

        bands, rows, columns = (
            np.arange(*part.indices(size)) if isinstance(part, slice) else np.atleast_1d(part) % size
            for part, size in zip(key, self.shape, strict=True)
        )
        values = select(
            self._reader.tiles, bands.tolist(), rows, columns, self.dtype, self._masks, self._reader.threads
        )
        if self._scales:
            values *= np.array(self._reader.scales)[bands, None, None]
            values += np.array(self._reader.offsets)[bands, None, None]
        return values[tuple(0 if isinstance(part, int | np.integer) else slice(None) for part in key)]


def _coordinates(reader: "Reader") -> dict[str, Any]:
    import pyproj

    transform = reader.transform
    place = {}
    if reader.crs:
        place = pyproj.CRS.from_wkt(reader.crs.to_wkt()).to_cf()
        place["spatial_ref"] = place["crs_wkt"] = reader.crs.to_wkt()
    place["GeoTransform"] = " ".join(map(str, transform.to_gdal()))
    coordinates: dict[str, Any] = {"band": list(reader.indexes), "spatial_ref": ((), 0, place)}
    # One axis cannot give a rotated raster's coordinates; its transform does.
    if not (transform.b or transform.d):
        coordinates["x"] = transform.c + (np.arange(reader.width) + 0.5) * transform.a
        coordinates["y"] = transform.f + (np.arange(reader.height) + 0.5) * transform.e
    return coordinates


def _one_or_all(values: tuple) -> Any:
    return values[0] if len(set(map(repr, values))) == 1 else values


def _variable(reader: "Reader", mask_and_scale: bool) -> xarray.Variable:
    attributes: dict[str, Any] = {
        key: value for key, value in (reader.tags() | reader.tags(1)).items() if key not in DECODING_TAGS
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
    chunks = dict(zip(DIMENSIONS, (1, *reader.block_shapes[0]), strict=True))
    encoding = {
        "preferred_chunks": chunks,
        "grid_mapping": "spatial_ref",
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


class NfzBackend(BackendEntrypoint):
    description = "Open .nfz rasters with nfcodec"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "mask_and_scale")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return is_nfz_name(filename_or_obj)

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: str | Iterable[str] | None = None, mask_and_scale: bool = True
    ) -> xarray.Dataset:
        from nfcodec.reader.reader import Reader

        reader = Reader(filename_or_obj)
        dataset = xarray.Dataset({"band_data": _variable(reader, mask_and_scale)}, _coordinates(reader))
        dataset = dataset.drop_vars(drop_variables or [], errors="ignore")
        dataset.encoding["source"] = reader.name  # Left to itself, xarray puts the URL there, with its credentials.
        # xarray's users expect a closed dataset to stay readable, so closing only frees the cache.
        dataset.set_close(partial(_free_cache, reader))
        return dataset


def _free_cache(reader: "Reader") -> None:
    reader.cache.clear()

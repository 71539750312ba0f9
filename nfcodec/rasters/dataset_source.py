"""A Source over anything that GDAL reads."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags

from nfcodec.cells.validity import Nodata, is_nodata
from nfcodec.container.file import MAGIC
from nfcodec.container.tiling import Box
from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.rasters.gdal import ERRORS, open_dataset, streaming, window_of
from nfcodec.rasters.metadata import describe
from nfcodec.rasters.source import Source

# Without these, GDAL fills what a cut file lacks with zeros.
STRICT_READING = {"GDAL_ONE_BIG_READ": "NO", "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES"}


class DatasetSource(Source):
    def __init__(self, dataset: Any, name: str, declared: Nodata) -> None:
        self.dataset, self.name, self._declared = dataset, name, declared
        with self._reading():
            self.raster = describe(dataset, name, declared)
            self.files = [Path(file) for file in dataset.files]
        # GDAL takes a short ENVI file for a sparse one.
        if (
            dataset.driver == "ENVI"
            and self.files[0].is_file()
            and "file_compression" not in (envi := dataset.tags(ns="ENVI"))
        ):
            offset = envi.get("header_offset", "0")
            if self.files[0].stat().st_size < self.raster.raw_bytes + int(offset if offset.isdigit() else 0):
                raise NfzError(f"{name} is cut short: it has fewer cells than its header says")
        self._one_type = len(set(dataset.dtypes)) == 1

    def _reading(self) -> Any:
        return explained(f"cannot read {self.name}", *ERRORS)

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        with self._reading():
            if self._one_type:
                return np.asarray(self.dataset.read([band + 1 for band in bands], window=window_of(box)))
            return np.array([self.dataset.read(band + 1, window=window_of(box)) for band in bands], self.raster.dtype)

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        with self._reading():
            mask: np.ndarray = self.dataset.read_masks(band + 1, window=window_of(box))
        if self._declared is not None and MaskFlags.all_valid not in self.dataset.mask_flag_enums[band]:
            mask[is_nodata(self.read_bands([band], box)[0], self._declared)] = 0
        return mask


def _variables(dataset: Any) -> dict[str, str]:
    """Each subdataset's GDAL name, by its last part."""
    names = [value for key, value in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_NAME")]
    return {name.rpartition(":")[2].strip('/"'): name for name in names}


def _open_path(path: str, variable: str | None, stack: ExitStack) -> Any:
    try:
        dataset = stack.enter_context(open_dataset(path))
    except NfzError:
        if ":" in path[2:] or path.startswith("/vsi") or Path(path).is_dir():
            raise
        with explained(f"cannot read {path}"), Path(path).open("rb") as file:
            is_nfz = file.read(len(MAGIC)) == MAGIC
        if is_nfz:
            raise NfzError(f"{path} is already a .nfz; nfz decompress turns it into a raster") from None
        raise
    variables = _variables(dataset) if dataset.count == 0 or variable else {}
    if variable in variables:
        return stack.enter_context(open_dataset(variables[variable]))
    own = dataset.tags(1).get("NETCDF_VARNAME") if dataset.count else None
    if dataset.count and variable in (None, own):
        return dataset
    if not (names := ", ".join(variables) or own):
        raise NfzError(f"{path} has no {'variables; leave out --variable' if variable else 'raster bands'}")
    problem = f"has no variable {variable!r}" if variable else "has several variables"
    raise NfzError(f"{path} {problem}; choose one with --variable: {names}")


@contextmanager
def open_source(source: Any, variable: str | None = None, nodata: Nodata = None) -> Iterator[DatasetSource]:
    """`source` is a path, or an open rasterio dataset, which stays open."""
    with ExitStack() as stack:
        stack.enter_context(streaming(**STRICT_READING))
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            yield DatasetSource(_open_path(name, variable, stack), name, nodata)
        elif not hasattr(source, "read_masks"):
            raise OptionError(
                f"expected a path or a rasterio dataset, not {type(source).__name__}; arrays go to encode"
            )
        elif source.closed or not source.count or variable:
            raise OptionError("the dataset must be open and have bands; variable= needs a path")
        else:
            yield DatasetSource(source, source.name, nodata)

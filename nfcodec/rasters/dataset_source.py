"""A Source over anything that GDAL reads."""

import os
import re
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
from nfcodec.rasters.text_grids import ascii_grid_needs_float64, xyz_is_rounded

# Without these, GDAL fills what a cut file lacks with zeros.
STRICT_READING = {"GDAL_ONE_BIG_READ": "NO", "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES"}


def local_files(dataset: Any, depth: int = 8) -> list[Path]:
    """Every file that a dataset reads: sidecars, the sources of nested VRTs, and archives."""
    files = []
    for name in getattr(dataset, "files", [dataset.name]):
        path = Path(re.sub(r"^(/vsi\w+/)+|[{}]", "", name) if name.startswith("/vsi") else name)
        files += [own for own in (path, *path.parents) if os.path.isfile(own)][:1]  # noqa: PTH113
        if depth and name.lower().endswith(".vrt") and name != dataset.files[0]:
            with open_dataset(name) as inner:
                files += local_files(inner, depth - 1)
    return files


def _check_envi(dataset: Any, path: Path, cell_bytes: int) -> None:
    """GDAL takes a short ENVI file for a sparse one."""
    header = dataset.tags(ns="ENVI")
    offset = header.get("header_offset", "0")
    if "file_compression" not in header and path.stat().st_size < cell_bytes + int(offset if offset.isdigit() else 0):
        raise NfzError(f"{path} is cut short: it has fewer cells than its header says")


class DatasetSource(Source):
    def __init__(self, dataset: Any, name: str, declared: Nodata, rounded: bool = False) -> None:
        self.dataset, self.name, self._declared = dataset, name, declared
        self.rounded = rounded  # Whether GDAL delivers fewer digits than the file has.
        with self._reading():
            self.raster = describe(dataset, name, declared)
            self.files = local_files(dataset)
            if dataset.driver == "ENVI" and (path := Path(dataset.name)).is_file():
                _check_envi(dataset, path, self.raster.raw_bytes)
        self._one_type, self._mask_flags = len(set(dataset.dtypes)) == 1, dataset.mask_flag_enums

    def _reading(self) -> Any:
        return explained(f"cannot read {self.name}", *ERRORS)

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        with self._reading():
            if self._one_type:
                indexes = [band + 1 for band in bands]
                return np.asarray(self.dataset.read(indexes, window=window_of(box), out_dtype=self.raster.dtype))
            return np.array([self.dataset.read(band + 1, window=window_of(box)) for band in bands], self.raster.dtype)

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        with self._reading():
            mask: np.ndarray = self.dataset.read_masks(band + 1, window=window_of(box))
        if self._declared is not None and MaskFlags.all_valid not in self._mask_flags[band]:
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


def _source_at(name: str, variable: str | None, nodata: Nodata, stack: ExitStack) -> DatasetSource:
    dataset, path, rounded = _open_path(name, variable, stack), Path(name), False
    with explained(f"cannot read {name}", *ERRORS):
        if dataset.driver in ("AAIGrid", "GRASSASCIIGrid") and path.is_file():
            if ascii_grid_needs_float64(path, dataset.width * dataset.height, dataset.dtypes[0], dataset.nodata):
                dataset = stack.enter_context(open_dataset(name, DATATYPE="Float64"))
        elif dataset.driver == "XYZ" and path.is_file() and path.suffix.lower() != ".gz":
            rounded = xyz_is_rounded(path, dataset.dtypes[0])
    return DatasetSource(dataset, name, nodata, rounded)


@contextmanager
def open_source(source: Any, variable: str | None = None, nodata: Nodata = None) -> Iterator[DatasetSource]:
    """`source` is a path, or an open rasterio dataset, which stays open."""
    with ExitStack() as stack:
        stack.enter_context(streaming(**STRICT_READING))
        if isinstance(source, str | os.PathLike):
            yield _source_at(os.fspath(source), variable, nodata, stack)
        elif not hasattr(source, "read_masks"):
            raise OptionError(
                f"expected a path or a rasterio dataset, not {type(source).__name__}; arrays go to encode"
            )
        elif source.closed or not source.count or variable:
            raise OptionError("the dataset must be open and have bands; variable= needs a path")
        else:
            yield DatasetSource(source, source.name, nodata)

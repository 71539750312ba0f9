"""A Source over anything that GDAL reads."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace
from rasterio.enums import MaskFlags

from nfcodec.encoder.source import Source, nodata_text
from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.format.container import MAGIC
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata, is_nodata
from nfcodec.gdal.environment import ERRORS, open_dataset, streaming
from nfcodec.gdal.hidden_facts import read_tags
from nfcodec.gdal.metadata import describe
from nfcodec.gdal.sources import value_tables
from nfcodec.gdal.sources.files import Revisions, local_files, member_names
from nfcodec.gdal.sources.grib import add_times
from nfcodec.gdal.sources.text_grids import ASCII_DRIVERS, TEXT_DRIVERS, AsciiTable, XyzTable, text_of
from nfcodec.names import display_name
from nfcodec.raster.georeferencing import assign_crs, window_of

Choice = TypeVar("Choice")
# Without these, GDAL fills what a cut file lacks with zeros.
STRICT_READING = {"GDAL_ONE_BIG_READ": "NO", "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES", "GTIFF_IGNORE_READ_ERRORS": "NO"}
# Opening these would only cost a large VRT time.
NOT_TEXT_SUFFIXES = (".tif", ".tiff", ".vrt", ".hgt", ".jp2", ".nc", ".img", ".ovr", ".msk", ".xml")
# GDAL gives only the first frame of a picture with one of these marks near its start.
ANIMATION_MARKS = {"PNG": b"acTL", "GIF": b"NETSCAPE2.0", "BIGGIF": b"NETSCAPE2.0", "WEBP": b"ANIM"}
MAX_LISTED_VARIABLES = 40
# GDAL would otherwise give a remote file as it was when this process first read it.
UNCACHED = "/vsicurl/:/vsis3/:/vsigs/:/vsiaz/"


def _check_envi(dataset: Any, path: Path, cell_bytes: int) -> None:
    """GDAL takes a short ENVI file for a sparse one."""
    header = dataset.tags(ns="ENVI")
    offset = header.get("header_offset", "0")
    if "file_compression" not in header and path.stat().st_size < cell_bytes + int(offset if offset.isdigit() else 0):
        raise NfzError(f"{path} is cut short: it has fewer cells than its header says")


class DatasetSource(Source):
    def __init__(self, dataset: Any, location: str, declared: Nodata) -> None:
        self.dataset = dataset
        self.name = display_name(location)
        self._location = location
        self._declared = declared
        with self._reading():
            self.raster = describe(dataset, self.name, declared)
            if os.path.isfile(dataset.name):
                self._look_into_file(Path(dataset.name))
        self._one_type = len(set(dataset.dtypes)) == 1
        self._mask_flags = dataset.mask_flag_enums

    def _look_into_file(self, path: Path) -> None:
        """For what GDAL passes over."""
        if self.dataset.driver == "ENVI":
            _check_envi(self.dataset, path, self.raster.raw_bytes)
        if mark := ANIMATION_MARKS.get(self.dataset.driver):
            with path.open("rb") as file:
                if mark in file.read(1024):
                    raise NfzError(f"{path} is animated, and only its first frame would be kept")
        table = Path(f"{path}{value_tables.SUFFIX}")
        if not self.raster.bands[0].attributes and os.path.isfile(table):
            self.raster.bands[0].attributes = [value_tables.read_value_table(table)]

    def _reading(self) -> Any:
        return explained(f"cannot read {self.name}", *ERRORS, location=self._location)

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


class _ParsedSource(DatasetSource):
    """GDAL's text grid, with float64 cells that we parsed ourselves."""

    def __init__(self, dataset: Any, location: str, declared: Nodata, cells: np.ndarray, nodata: Nodata) -> None:
        super().__init__(dataset, location, declared)
        self._cells = cells
        self._nodata = nodata
        redeclared = declared is not None and nodata is not None and declared != nodata
        band = replace(self.raster.bands[0], nodata=nodata_text(nodata if declared is None else declared))
        self.raster = replace(self.raster, dtype="float64", bands=[replace(band, mask=1 if redeclared else None)])

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return np.array(self._cells[None, box.top : box.bottom, box.left : box.right])

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        cells = self.read_bands([band], box)[0]
        return ~(is_nodata(cells, self._nodata) | is_nodata(cells, self._declared)) * np.uint8(255)


def _subdatasets(dataset: Any) -> dict[str, str]:
    """GDAL's names for a file's variables, pages or tables, by the part that tells them apart."""
    names = [value for key, value in read_tags(dataset, 0, "SUBDATASETS").items() if key.endswith("_NAME")]
    paths = sorted({dataset.name, *dataset.files[:1]}, key=len, reverse=True)
    file = "|".join(rf':"?{re.escape(path)}"?(?=:|$)' for path in paths)
    parts = [re.sub(file, "", name, count=1).split(":")[1:] or [name] for name in names]
    last_parts = [words[-1].strip('/"') for words in parts]
    labels = last_parts if len(set(last_parts)) == len(names) else [":".join(words) for words in parts]
    return dict(zip(labels, names, strict=True))


def choose(choices: Mapping[str, Choice], variable: str | None, name: str, kind: str) -> Choice:
    if variable is not None and variable in choices:
        return choices[variable]
    listed = ", ".join([*choices][:MAX_LISTED_VARIABLES]) + ", ..." * (len(choices) > MAX_LISTED_VARIABLES)
    problem = f"has no {kind} {variable!r}" if variable else f"has {len(choices)} {kind}s"
    raise NfzError(f"{name} {problem}; choose one with `variable`: {listed}")


def subdataset_names(location: str) -> list[str]:
    """Empty unless there is a choice."""
    with streaming(), _open_path(location) as dataset:
        names = list(_subdatasets(dataset))
        return names if len(names) > 1 or not dataset.count else []


def _open_path(path: str) -> Any:
    try:
        return open_dataset(path)
    except NfzError:
        if ":" in path[2:] or path.startswith("/vsi") or Path(path).is_dir():
            raise
        with explained(f"cannot read {path}"), Path(path).open("rb") as file:
            is_nfz = file.read(len(MAGIC)) == MAGIC
        if is_nfz:
            raise NfzError(
                f"{path} is already a .nfz; nfz decompress turns it into a raster, and `overviews` yes adds those"
            ) from None
        raise


def _chosen_dataset(dataset: Any, name: str, variable: str | None, stack: ExitStack) -> Any:
    """GDAL shows the first page of a TIFF as if it were the whole file."""
    subdatasets = _subdatasets(dataset)
    if len(subdatasets) > 1 or (subdatasets and (variable or not dataset.count)):
        kind = "page" if dataset.driver in ("GTiff", "PDF") else "variable"
        return stack.enter_context(open_dataset(choose(subdatasets, variable, name, kind)))
    if not dataset.count:
        raise NfzError(f"{name} has no raster bands")
    if variable is None or dataset.driver == "XYZ" or variable == dataset.tags(1).get("NETCDF_VARNAME"):
        return dataset
    raise NfzError(f"{name} has no variables; leave out `variable`")


def _text_source(dataset: Any, location: str, variable: str | None, nodata: Nodata, stack: ExitStack) -> DatasetSource:
    with text_of(dataset, display_name(location)) as grid:
        if dataset.driver in ASCII_DRIVERS:
            values = AsciiTable(grid, dataset)
            if values.is_misread:
                source: DatasetSource = _ParsedSource(dataset, location, nodata, values.cells(), values.nodata)
            elif values.is_rounded:
                wider = stack.enter_context(open_dataset(dataset.files[0], DATATYPE="Float64"))
                source = DatasetSource(wider, location, nodata)
            else:
                source = DatasetSource(dataset, location, nodata)
            source.raster.bands[0].scale *= values.scale
            return source
        table = XyzTable(grid, dataset)
        column = table.z
        if variable is not None or len(table.value_columns) > 1:
            column = choose(table.value_columns, variable, grid.name, "value column")
        if table.is_rounded() or column != table.z:
            return _ParsedSource(dataset, location, nodata, table.cells(column), dataset.nodata)
    return DatasetSource(dataset, location, nodata)


def _rounded_members(names: list[str]) -> Iterator[str]:
    """A VRT gives the text grids in it as GDAL reads them. Refuses those that it misreads."""
    for name in names:
        if name.lower().endswith(NOT_TEXT_SUFFIXES):
            continue
        try:
            member = open_dataset(name)
        except NfzError:  # It is a sidecar, or raw cells.
            continue
        with member, ExitStack() as stack:
            if member.driver not in TEXT_DRIVERS:
                continue
            grid = stack.enter_context(text_of(member, display_name(name)))
            values = AsciiTable(grid, member) if member.driver in ASCII_DRIVERS else None
            if values and values.is_misread:
                raise NfzError(f"{grid.name} has words for nodata that GDAL misreads in a VRT; compress it by itself")
            if values.is_rounded if values else XyzTable(grid, member).is_rounded():
                yield grid.name


@contextmanager
def open_dataset_source(
    source: Any, variable: str | None = None, nodata: Nodata = None, crs: str | None = None
) -> Iterator[DatasetSource]:
    """`source` is a path, or an open rasterio dataset, which stays open."""
    with ExitStack() as stack:
        stack.enter_context(streaming(**STRICT_READING, CPL_VSIL_CURL_NON_CACHED=UNCACHED))
        if isinstance(source, str | os.PathLike):
            location = os.fspath(source)
            dataset = stack.enter_context(_open_path(location))
        elif not hasattr(source, "read_masks"):
            raise OptionError(
                f"expected a path, a rasterio dataset or a DataArray, not {type(source).__name__}; arrays go to encode"
            )
        elif source.closed:
            raise OptionError("the dataset is closed")
        else:
            location = source.name
            dataset = source
        with explained(f"cannot read {display_name(location)}", *ERRORS, location=location):
            dataset = _chosen_dataset(dataset, display_name(location), variable, stack)
            names = member_names(dataset) + [location] * os.path.isdir(location)
            revisions = Revisions(names)
            if dataset.driver in TEXT_DRIVERS and dataset.files:
                found = _text_source(dataset, location, variable, nodata, stack)
            else:
                found = DatasetSource(dataset, location, nodata)
                found.rounded_members = list(_rounded_members(names if dataset.driver == "VRT" else []))
            if crs:
                assign_crs(found.raster, crs)
            if dataset.driver == "GRIB":
                add_times(found)
        found.files = local_files(names)
        found.stored_bytes = revisions.total_bytes
        found.check_unchanged = revisions.check
        yield found

"""`nfcodec.open(path, "w", **profile)`."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import rasterio
from msgspec.structs import replace
from rasterio._path import _parse_path
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from nfcodec.api.compression import write_source
from nfcodec.encoder.options import DECLARATIONS, Options, check_options
from nfcodec.encoder.pipeline import check_can_train
from nfcodec.encoder.source import Source, check_shape
from nfcodec.errors import OptionError, explained
from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box
from nfcodec.gdal.environment import ERRORS, open_dataset, streaming
from nfcodec.gdal.geotiff import block_side
from nfcodec.gdal.many_bands import quickened
from nfcodec.gdal.sources.dataset import DatasetSource
from nfcodec.io.destinations import Output, choose_destination
from nfcodec.raster.crs import crs_text, parse_crs
from nfcodec.raster.georeferencing import window_of
from nfcodec.raster.strips import strips_of
from nfcodec.reader.report import Report
from nfcodec.runtime.progress import Progress

_REQUIRED = ("width", "height", "count", "dtype")
_DESCRIPTION = (*_REQUIRED, "crs", "transform", "nodata", "gcps", "rpcs", "alpha")
# What a profile says about the file that it came from, or was meant for.
_STORAGE = (
    "driver", "tiled", "blockxsize", "blockysize", "blocksize", "compress", "interleave", "predictor", "zlevel",
    "zstd_level", "level", "bigtiff", "num_threads", "sparse_ok", "nbits", "photometric", "jpeg_quality", "quality",
)  # fmt: skip
BLOCK = 256
CHECKED_CELLS = 2**24  # In one read.


def _is_whole(raster: Raster, written: Any) -> bool:
    strips = strips_of(raster, (BLOCK, BLOCK), CHECKED_CELLS)
    return all(written.read([band + 1 for band in bands], window=window_of(box)).all() for bands, box in strips)


class _PartlyWritten(Source):
    """Unwritten cells become nodata, or get a mask where there is none."""

    def __init__(self, source: Source, written: Any) -> None:
        self._source = source
        self._written = written
        self.name = source.name
        self.raster = raster = source.raster
        self._nodata = raster.bands[0].nodata_value
        if self._nodata is None:
            bands = [replace(band, mask=raster.data_planes + number) for number, band in enumerate(raster.bands)]
            self.raster = replace(raster, bands=bands)

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        cells = self._source.read_bands(bands, box)
        if self._nodata is not None:
            cells[self._written.read([band + 1 for band in bands], window=window_of(box)) == 0] = self._nodata
        return cells

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        # Unlike `read`, this does not look at every band's mask flags each time.
        written = self._written.read_masks(band + 1, window=window_of(box))
        return np.asarray(written & self._source.read_mask(band, box))


class Writer(DatasetWriter):
    """A rasterio dataset in writing mode, from `open`. It becomes a .nfz when it is closed.

    Until then, its cells are in an uncompressed temporary file beside the output. An exception in its `with` block
    leaves nothing.

    Attributes:
        report: That of the file, once it is closed.
    """

    report: Report | None

    def __init__(self, dst: Output, overwrite: bool, progress: Progress, keywords: dict[str, Any]) -> None:
        keywords = {key.lower(): value for key, value in keywords.items()}
        profile = {key: keywords.pop(key) for key in _DESCRIPTION if key in keywords}
        if missing := [key for key in _REQUIRED if key not in profile]:
            raise OptionError(f"writing needs {', '.join(missing)}")
        if str(keywords.get("photometric")).lower() in ("rgb", "minisblack"):
            profile["photometric"] = keywords["photometric"]
        given = {key: value for key, value in keywords.items() if key in DECLARATIONS or key not in _STORAGE}
        self._nfz_options = check_options(cast(Options, given))
        check_can_train(self._nfz_options)
        self.report = None
        self._progress = progress
        self._destination = choose_destination(dst, "raster", overwrite)
        self._destination.check([])
        if profile.get("crs"):
            profile["crs"] = parse_crs(profile["crs"])
        with self._writing(), ExitStack() as undo:
            check_shape("the profile", profile["count"], profile["height"], profile["width"], "uint8")
            self._folder = tempfile.TemporaryDirectory(prefix=".nfz-", dir=self._destination.scratch_folder())
            undo.enter_context(self._folder)
            self._cells_path = Path(self._folder.name, "cells.tif").absolute()
            sides = (block_side(profile[key], BLOCK) for key in ("height", "width"))
            layout = {"tiled": True, "interleave": "band", "bigtiff": "yes", "sparse_ok": True, "driver": "GTiff"}
            layout |= dict(zip(("blockysize", "blockxsize"), sides, strict=True))
            shape = {key: profile[key] for key in ("width", "height", "count")}
            self._written = rasterio.open(
                self._cells_path.with_stem("written"), "w+", dtype="uint8", nbits=1, nodata=0, **shape, **layout
            )
            undo.callback(self._written.close)
            super().__init__(_parse_path(str(self._cells_path)), "w+", **profile, **layout)
            undo.pop_all()
        quickened(self)
        quickened(self._written)

    def _writing(self) -> ExitStack:
        stack = ExitStack()
        stack.enter_context(explained(f"cannot write {self._destination.name}", TypeError, IndexError, *ERRORS))
        stack.enter_context(streaming(GDAL_TIFF_INTERNAL_MASK=True))
        return stack

    def write(self, arr: Any, indexes: Any = None, window: Any = None, masked: bool = False) -> None:
        """As rasterio's `write`. Windows may come in any order.

        Args:
            arr: (bands, rows, columns), or (rows, columns) for one band. Masked cells become invalid.
            indexes: A band, counted from 1, or several. By default it is all.
            window: A rasterio Window, or ((first row, end row), (first column, end column)).
            masked: Whether the array's mask goes into the raster's mask, in place of nodata.
        """
        with self._writing():
            cells = np.asanyarray(arr)
            if window is not None and not isinstance(window, Window):
                window = Window.from_slices(*window, height=self.height, width=self.width)
            if indexes is None and cells.ndim == 2 and self.count == 1:
                indexes = 1
            shown = np.ones(cells.shape, np.uint8)
            if np.ma.is_masked(cells) and self.nodata is None and not masked:
                shown[np.ma.getmaskarray(cells)] = 0
                cells = np.ma.getdata(cells)
            super().write(cells, indexes, window, masked)
            self._written.write(shown, indexes, window)

    def _discard(self) -> None:
        with self._writing(), self._folder:
            self._written.close()
            super().close()

    def close(self) -> None:
        """Encode the cells, check the result, and give it its name."""
        if self.closed:
            return
        with self._writing(), self._folder:
            crs = self.crs  # As it was given. A GeoTIFF's keys may say it in other words.
            self._written.close()
            super().close()
            with open_dataset(self._cells_path) as cells, open_dataset(self._written.name) as written:
                source: Source = DatasetSource(cells, self._destination.name, None)
                source.raster.crs = crs_text(crs)
                if not _is_whole(source.raster, written):
                    source = _PartlyWritten(source, written)
                self.report = write_source(source, self._destination, self._nfz_options, self._progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is None or self.closed:
            self.close()
        else:
            self._discard()

"""Streams cells into a raster file of any GDAL format, and reads them back to see that it holds them."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil

from nfcodec.errors import NfzError
from nfcodec.format.header import LOSS_TAG, Band, Raster
from nfcodec.format.tiling import Box
from nfcodec.gdal.environment import ERRORS
from nfcodec.gdal.export.drivers import Driver, usable_threads
from nfcodec.gdal.export.readback import Fingerprint, fingerprint_of, lost_metadata
from nfcodec.gdal.export.zarr import copy_bands_to_zarr
from nfcodec.gdal.geotiff import BLOCK, Validity, block_shape, create, extra_samples, interleaved
from nfcodec.gdal.many_bands import quickened
from nfcodec.gdal.sidecar import SUFFIX, describe_in_sidecar
from nfcodec.raster.georeferencing import window_of
from nfcodec.raster.strips import Strip, strips_of
from nfcodec.reader.render import Rendered
from nfcodec.runtime.progress import Progress, reported

CellSource = Callable[[range, Box], Rendered]  # Gives some bands of a box of the output's grid.
Fingerprints = list[Fingerprint]
STRIP_BYTES = 2**25
MIN_ROWS = 16
WIDE_ROW = 4 * BLOCK  # Narrower rasters take more rows at a time, so that every thread has tiles.
PROBE_BYTES = 2**16


def _check_room(folder: Path) -> None:
    """Raise the system's own error if the disk is full. GDAL's drivers seldom give that as the cause."""
    largest = max((path.stat().st_size for path in folder.rglob("*")), default=0)
    with tempfile.TemporaryFile(dir=folder) as file:
        # At the largest file's end, so that a limit on a file's size shows too.
        file.seek(largest)
        file.write(os.urandom(PROBE_BYTES))
        file.flush()


@dataclass
class RasterWriter:
    raster: Raster
    validity: Validity
    cells: CellSource
    threads: int
    progress: Progress
    _whole_rows: int = 0  # How many at a time, for a format that goes row by row.
    _is_picture: bool = False

    def _rows_at_a_time(self, driver: Driver) -> int:
        """0 for a tiled format, and where even a few rows would not fit in memory."""
        raster = self.raster
        rows = min(STRIP_BYTES // (raster.raw_bytes // raster.height), BLOCK * max(WIDE_ROW // raster.width, 1))
        return 0 if driver.is_tiled or rows < MIN_ROWS else 1 << (rows.bit_length() - 1)

    def _strips(self, stage: str) -> Iterator[Strip]:
        raster = self.raster
        if self._whole_rows:
            boxes = Box(0, 0, raster.height, raster.width).blocks(self._whole_rows, raster.width)
            strips = [(range(len(raster.bands)), box) for box in boxes]
        else:
            strips = strips_of(raster, self._block, STRIP_BYTES // np.dtype(raster.dtype).itemsize, interleaved(raster))
        return reported(strips, stage, len(strips), self.progress)

    @property
    def _block(self) -> tuple[int, int]:
        return block_shape(min(self.raster.height, self._whole_rows or self.raster.height), self.raster.width)

    def _write_geotiff(self, path: Path, options: Mapping[str, Any]) -> Fingerprints:
        raster = self.raster
        written = []
        blocks = dict(zip(("blockysize", "blockxsize"), self._block, strict=True))
        with ExitStack() as stack:
            dataset = stack.enter_context(create(path, raster, self.validity.nodata, **{**blocks, **options}))
            if self.validity.mask == "per band":
                # GDAL finds a mask for each band only in a sidecar.
                flags = {"": {f"INTERNAL_MASK_FLAGS_{index}": "0" for index in dataset.indexes}}
                layout = Raster(raster.width, raster.height, "uint8", [Band() for _ in raster.bands], 3, tags=flags)
                sidecar = stack.enter_context(create(f"{path}.msk", layout, None, **blocks))
            for bands, box in self._strips("decoding"):
                (values, valid) = self.cells(bands, box)
                indexes = [band + 1 for band in bands]
                window = window_of(box)
                assert valid is not None
                dataset.write(values, indexes, window)
                if self.validity.per_pixel:
                    valid[:] = valid.any(axis=0)
                if self.validity.mask == "alpha":
                    valid[:-1] = values[-1] != 0
                    valid[-1] = True
                elif self.validity.mask == "shared" and bands.start == 0:
                    dataset.write_mask(valid[0], window=window)
                elif self.validity.mask == "per band":
                    sidecar.write(valid * np.uint8(255), indexes, window)
                written.append(fingerprint_of(values, valid, self._is_picture))
        return written

    def _lost_cells(self, dataset: Any, written: Fingerprints, driver: Driver) -> str | None:
        for (bands, box), expected in zip(self._strips("checking"), written, strict=True):
            part = {"indexes": [band + 1 for band in bands], "window": window_of(box)}
            valid = dataset.read_masks(**part) > 0
            if self.validity.per_pixel:
                valid[:] = valid.any(axis=0)
            found = fingerprint_of(dataset.read(**part, out_dtype=self.raster.dtype), valid, self._is_picture)
            if found.validity != expected.validity:
                return "the mask of valid cells"
            # A picture format clips the values that it cannot hold.
            clipped = driver.is_picture and not np.isclose(found.brightness, expected.brightness, rtol=0.05, atol=8)
            if clipped or (found.values != expected.values and not driver.lossy):
                return f"these {self.raster.dtype} values"
        return None

    def _complete(self, path: Path, driver: Driver) -> None:
        """GDAL reads from a sidecar what some formats cannot hold, but does not always write it there."""
        with rasterio.open(path) as dataset:
            lacks_tag = self.raster.earlier_loss and not any(LOSS_TAG in key.upper() for key in dataset.tags())
            incomplete = lacks_tag or lost_metadata(dataset, self.raster, driver.lossy)
        if incomplete and path.is_file():
            describe_in_sidecar(path, self.raster)

    def _check(self, path: Path, driver: Driver, written: Fingerprints) -> None:
        # GDAL passes over a sidecar that a full disk has cut short.
        for sidecar in path.parent.glob(f"*{SUFFIX}"):
            ElementTree.parse(sidecar)
        threads = {"num_threads": usable_threads(self.threads)} if driver.name in ("GTiff", "COG") else {}
        with rasterio.open(path, **threads) as dataset:
            lost = lost_metadata(dataset, self.raster, driver.lossy) or self._lost_cells(
                quickened(dataset), written, driver
            )
        if lost:
            hint = "use GTiff, or another `dtype`" if "values" in lost else "use GTiff"
            if lost.startswith("the vertical datum"):
                hint += ", or give `crs` with only the horizontal CRS"
            advice = "" if driver.name == "GTiff" and not driver.options else f"; {hint}"
            raise NfzError(f"{driver.name} did not keep {lost}, so {path.name} was not written{advice}")

    def write(self, path: Path, driver: Driver) -> None:
        self._whole_rows = self._rows_at_a_time(driver)
        self._is_picture = driver.is_picture
        # GDAL's threads give a mask the raster's extra samples, and print an error about them.
        confuses_threads = self.validity.mask == "shared" and extra_samples(self.raster) > 1
        options = driver.creation_options(self.raster, 1 if confuses_threads else self.threads)
        # Other formats are copied from a GeoTIFF, since most of GDAL's drivers can only copy.
        geotiff = path.with_name(path.name + ".cells") / "cells.tif"
        try:
            with driver.writing():
                if driver.name == "GTiff":
                    written = self._write_geotiff(path, options)
                else:
                    geotiff.parent.mkdir()
                    written = self._write_geotiff(geotiff, {"compress": "zstd", "zstd_level": 1})
                    if driver.name == "Zarr" and len(self.raster.bands) > 1:
                        copy_bands_to_zarr(geotiff, path, options)
                    else:
                        rasterio.shutil.copy(geotiff, path, driver=driver.name, **options)
                    driver.remove_draft_path(path)
                    self._complete(path, driver)
            self._check(path, driver, written)
        except (NfzError, ElementTree.ParseError, *ERRORS):
            _check_room(path.parent)
            raise
        finally:
            shutil.rmtree(geotiff.parent, ignore_errors=True)

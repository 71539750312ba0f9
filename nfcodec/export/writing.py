"""Streams cells into a raster file of any GDAL format, and reads them back to see that it holds them."""

import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil

from nfcodec.container.header import Band, Raster
from nfcodec.container.tiling import Box
from nfcodec.errors import NfzError, OptionError
from nfcodec.export.geotiff import BLOCK, Validity, create, interleaved, predictor_for
from nfcodec.parallel import Progress, reported
from nfcodec.rasters.gdal import ERRORS, refusing_ignored, window_of
from nfcodec.reading.render import Rendered

CellSource = Callable[[range, Box], Rendered]  # Gives some bands of a box of the output's grid.
STRIP_BYTES = 2**25
NOT_OPTIONS = {
    "driver",
    "width",
    "height",
    "count",
    "dtype",
    "nodata",
    "crs",
    "transform",
    "raster",
    "path",
    "mode",
    "gcps",
    "rpcs",
}
LOSSY_DRIVERS = ("JPEG", "WEBP", "JP2OpenJPEG", "JPEGXL", "AVIF")
LOSSY_OPTIONS = (
    "jpeg",
    "webp",
    "jxl",
    "max_z_error",
    "nbits",
    "discard_lsb",
    "decimal_precision",
    "significant_digits",
)


def choose_driver(output: Path, name: str | None) -> str:
    with rasterio.Env() as env:
        drivers = {driver.lower(): driver for driver in env.drivers()}
    if name is None:
        name = rasterio.drivers.raster_driver_extensions().get(output.suffix[1:].lower())
        if name is None:
            raise OptionError(f"no raster format goes with the name {output.name}; end it in .tif or give --driver")
    if name.lower() not in drivers or name.lower() in ("vrt", "mem"):
        raise OptionError(f"{name!r} is not a GDAL driver that stores cells; try GTiff or COG")
    return str(drivers[name.lower()])


def _fingerprints(values: np.ndarray, valid: np.ndarray) -> tuple[int, int]:
    """Of the valid cells' values, and of validity. Text formats have one NaN and one zero."""
    if values.dtype.kind in "fc":
        with np.errstate(invalid="ignore"):
            values = np.where(valid & (values == values), values, 0) + 0
    elif not valid.all():
        values = values * valid
    return zlib.crc32(values.data), zlib.crc32(np.packbits(valid).data)


@dataclass
class Output:
    raster: Raster
    validity: Validity
    cells: CellSource
    threads: int
    progress: Progress

    def _strips(self, stage: str) -> Iterator[tuple[range, Box]]:
        """Bands and a box of whole blocks that hold about STRIP_BYTES."""
        raster, (rows, columns) = self.raster, self._block
        count, blocks = len(raster.bands), STRIP_BYTES // (rows * columns * np.dtype(raster.dtype).itemsize)
        together = count if interleaved(raster) else min(max(blocks, 1), count)
        blocks, across = max(blocks // together, 1), -(-raster.width // columns)
        boxes = Box(0, 0, raster.height, raster.width).blocks(rows * max(blocks // across // 4, 1), columns * blocks)
        strips = [(range(count)[first : first + together], box) for box in boxes for first in range(0, count, together)]
        return reported(strips, stage, len(strips), self.progress)

    @property
    def _block(self) -> list[int]:
        """A thin raster would be mostly padding in square blocks. TIFF wants multiples of 16."""
        return [min(-(-side // 16) * 16, BLOCK) for side in (self.raster.height, self.raster.width)]

    def _write_geotiff(self, path: Path, options: Mapping[str, Any]) -> list[tuple[int, int]]:
        raster, fingerprints = self.raster, []
        blocks = dict(zip(("blockysize", "blockxsize"), self._block, strict=True))
        with ExitStack() as stack:
            dataset = stack.enter_context(create(path, raster, self.validity.nodata, **{**blocks, **options}))
            if self.validity.mask == "per band":
                # GDAL finds a mask for each band only in a sidecar.
                flags = {"": {f"INTERNAL_MASK_FLAGS_{index}": "0" for index in dataset.indexes}}
                layout = Raster(raster.width, raster.height, "uint8", [Band() for _ in raster.bands], 3, tags=flags)
                sidecar = stack.enter_context(create(f"{path}.msk", layout, None, **blocks))
            for bands, box in self._strips("decoding"):
                (values, valid), indexes, window = self.cells(bands, box), [band + 1 for band in bands], window_of(box)
                assert valid is not None
                dataset.write(values, indexes, window)
                if self.validity.mask == "alpha":
                    valid[:-1], valid[-1] = values[-1] != 0, True
                elif self.validity.mask == "shared" and bands.start == 0:
                    dataset.write_mask(valid[0], window=window)
                elif self.validity.mask == "per band":
                    sidecar.write(valid * np.uint8(255), indexes, window)
                fingerprints.append(_fingerprints(values, valid))
        return fingerprints

    def _loss(self, path: Path, fingerprints: list[tuple[int, int]], lossy: bool) -> str | None:
        raster = self.raster
        with rasterio.open(path) as dataset:
            if (dataset.count, *dataset.shape) != (len(raster.bands), raster.height, raster.width):
                return f"{len(raster.bands)} bands of {raster.width} x {raster.height}"
            if raster.crs and not dataset.crs and dataset.driver != "XYZ":
                return "the CRS"
            if raster.transform and not np.allclose(
                (~dataset.transform @ rasterio.Affine(*raster.transform))[:6], (1, 0, 0, 0, 1, 0), atol=1e-3
            ):
                return "the georeferencing"
            if len(dataset.gcps[0]) < len(raster.gcps) * (raster.transform is None) or (
                "RPC" in raster.tags and not dataset.rpcs
            ):
                return "the GCPs or RPCs"
            if raster.bands[0].palette and dataset.colorinterp[0].name != "palette" and not lossy:
                return "the colour table"
            for (bands, box), expected in zip(self._strips("checking"), fingerprints, strict=True):
                part = {"indexes": [band + 1 for band in bands], "window": window_of(box)}
                values, valid = _fingerprints(
                    dataset.read(**part, out_dtype=raster.dtype), dataset.read_masks(**part) > 0
                )
                if valid != expected[1]:
                    return "the mask of valid cells"
                if values != expected[0] and not lossy:
                    return f"these {raster.dtype} values"
        return None

    def write(self, path: Path, driver: str, options: Mapping[str, Any]) -> None:
        if not isinstance(options, Mapping) or NOT_OPTIONS & set(map(str.lower, options)):
            raise OptionError(f"--co takes a driver's creation options, not {options!r}")
        options = {key.lower(): value for key, value in options.items()}
        with refusing_ignored(options):
            fingerprints = self._write(path, driver, options)
        self._check(path, driver, options, fingerprints)

    def _write(self, path: Path, driver: str, options: Mapping[str, Any]) -> list[tuple[int, int]]:
        defaults: dict[str, Any]
        if driver == "GTiff":
            defaults = (
                {} if {"compress", "nbits"} & set(options) else {"predictor": predictor_for(self.raster), "zlevel": 3}
            )
            fingerprints = self._write_geotiff(path, {"num_threads": self.threads, **defaults, **options})
        else:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                fingerprints = self._write_geotiff(
                    source := Path(folder, "cells.tif"), {"compress": "zstd", "zstd_level": 1}
                )
                defaults = {"bigtiff": "if_safer", "num_threads": self.threads} if driver == "COG" else {}
                rasterio.shutil.copy(source, path, driver=driver, **{**defaults, **options})
        return fingerprints

    def _check(self, path: Path, driver: str, options: Mapping[str, Any], fingerprints: list[tuple[int, int]]) -> None:
        lossy = driver in LOSSY_DRIVERS or any(
            word in LOSSY_OPTIONS for pair in options.items() for word in map(str.lower, map(str, pair))
        )
        try:
            loss = self._loss(path, fingerprints, lossy)
        except ERRORS as error:
            raise NfzError(f"{path.name} does not read back, so it was not kept; is the disk full?") from error
        if loss:
            hint = "is the disk full?" if driver == "GTiff" and not options else "use GTiff, or another --dtype"
            raise NfzError(f"{driver} did not keep {loss}, so {path.name} was not written; {hint}")

"""Reprojection, through GDAL's warper."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import rasterio
from msgspec.structs import replace
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from nfcodec.container.header import Band
from nfcodec.container.tiling import Box
from nfcodec.errors import OptionError
from nfcodec.export.grids import Grid, reprojected, source_crs
from nfcodec.export.virtual import VirtualTiff
from nfcodec.rasters.gdal import window_of
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import Rendered, box_axes, render, store
from nfcodec.reading.sampler import Block


def _method(reader: Reader, grid: Grid, name: str | None) -> Any:
    if name is None:
        finer = abs(grid.transform.determinant) < 1.5 * abs(reprojected(reader, grid.crs).transform.determinant)
        return Resampling.cubic if finer else Resampling.average
    names = [name for name in Resampling.__members__ if name not in ("gauss", "sum")]
    if name not in names:
        raise OptionError(f"resampling must be one of {', '.join(names)}, not {name!r}")
    return Resampling[name]


@contextmanager
def warper(reader: Reader, grid: Grid, resampling: str | None, dtype: np.dtype) -> Iterator[Callable[[Box], Rendered]]:
    """Gives the cells of any box of `grid`."""
    tiles, crs, method = reader.tiles, source_crs(reader), _method(reader, grid, resampling)
    raster, working = tiles.raster, np.result_type(tiles.raster.dtype, np.float32)
    # GDAL gets floats with NaN for every cell that it must not use, whatever marks them in the file.
    plain = replace(raster, dtype=working.name, bands=[Band() for _ in raster.bands], tags={})

    def fetch(bands: list[int] | None, box: Box) -> np.ndarray:
        values, valid = render(tiles, bands or [], *box_axes(box), threads=1, validity=True)
        return np.where(valid & np.isfinite(values), values, np.nan).astype(working)

    files: list[VirtualTiff] = []

    def opener(path: str, mode: str = "rb") -> VirtualTiff:
        if path != "cells.tif":
            raise FileNotFoundError(path)
        files.append(VirtualTiff(plain, np.nan, False, fetch, reader.threads))
        return files[-1]

    with ExitStack() as stack:
        source = stack.enter_context(rasterio.open("cells.tif", opener=opener))
        methods = [
            Resampling.nearest if band.discrete and method != Resampling.mode else method for band in raster.bands
        ]
        options = {"src_crs": crs, **grid._asdict(), "nodata": np.nan, "tolerance": 0.01, "UNIFIED_SRC_NODATA": "NO"}
        warped = {own: stack.enter_context(WarpedVRT(source, resampling=own, **options)) for own in set(methods)}

        def cells(box: Box) -> Rendered:
            values, valid = (np.empty((reader.count, *box.shape), dtype), np.empty((reader.count, *box.shape), bool))
            for band, own in enumerate(methods):
                try:
                    found = warped[own].read(band + 1, window=window_of(box))
                finally:
                    for file in files:
                        if file.error:
                            raise file.error
                if raster.parts == 1 and not raster.bit_coded and (span := tiles.planes[band].range):
                    found.clip(*span, out=found)
                valid[band] = ~np.isnan(found)
                store(Block(found, valid[band]), values[band], reader.nodatavals[band])
            return Rendered(values, valid)

        yield cells

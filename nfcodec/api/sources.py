"""A Source over an open .nfz, and the choice among all kinds of source."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from rasterio.io import DatasetReader

from nfcodec.encoder.source import Source
from nfcodec.errors import OptionError
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata
from nfcodec.gdal.sources.dataset import open_dataset_source
from nfcodec.reader.reader import Reader
from nfcodec.reader.render import box_axes, render

RasterSource: TypeAlias = str | os.PathLike[str] | DatasetReader | Reader


class ReaderSource(Source):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.name = reader.name
        self.raster = reader.file.header.decoded_raster()
        location = reader.file.byte_source.location
        self.files = [location] if isinstance(location, Path) else []

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return render(self._reader.tiles, bands, *box_axes(box), threads=self._reader.threads).values

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        tiles = self._reader.tiles
        mask = np.empty(box.shape, np.uint8)
        for overlap in tiles.overlaps(box):
            cells = tiles.cells(overlap.tile, band, overlap.source).mask
            assert cells is not None
            # An alpha band may have more bits than a mask.
            mask[overlap.target] = cells if cells.dtype == np.uint8 else (cells != 0) * np.uint8(255)
        return mask


@contextmanager
def open_source(source: RasterSource, variable: str | None = None, nodata: Nodata = None) -> Iterator[Source]:
    """`source` is a path, an open rasterio dataset or a Reader. Those that are open stay so."""
    if not isinstance(source, Reader):
        with open_dataset_source(source, variable, nodata) as found:
            yield found
    elif variable is not None or nodata is not None:
        raise OptionError("an open .nfz takes neither `variable` nor `nodata`")
    else:
        yield ReaderSource(source)

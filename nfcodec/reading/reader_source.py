"""A Source over an open .nfz, and the choice among all kinds of source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nfcodec.cells.validity import Nodata
from nfcodec.container.tiling import Box
from nfcodec.errors import OptionError
from nfcodec.rasters.dataset_source import open_dataset_source
from nfcodec.rasters.source import Source
from nfcodec.reading.reader import Reader
from nfcodec.reading.render import box_axes, render


class ReaderSource(Source):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.name = reader.name
        self.raster = reader.tiles.header.decoded_raster()
        location = reader.tiles.decoder.container.origin.location
        self.files = [location] if isinstance(location, Path) else []

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return render(self._reader.tiles, bands, *box_axes(box), threads=self._reader.threads).values

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        tiles = self._reader.tiles
        mask = np.empty(box.shape, np.uint8)
        for part in tiles.parts(box):
            cells = tiles.piece(part.tile, band, part.source).mask
            assert cells is not None
            # An alpha band may have more bits than a mask.
            mask[part.target] = cells if cells.dtype == np.uint8 else (cells != 0) * np.uint8(255)
        return mask


@contextmanager
def open_source(source: Any, variable: str | None = None, nodata: Nodata = None) -> Iterator[Source]:
    """`source` is a path, an open rasterio dataset or a Reader. Those that are open stay so."""
    if not isinstance(source, Reader):
        with open_dataset_source(source, variable, nodata) as found:
            yield found
    elif variable is not None or nodata is not None:
        raise OptionError("an open .nfz takes neither --variable nor --nodata")
    else:
        yield ReaderSource(source)

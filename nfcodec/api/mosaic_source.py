"""A Source over many tiles, for one file that holds them all."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nfcodec.api.sources import SourceRecipe
from nfcodec.encoder.source import Source
from nfcodec.errors import NfzError
from nfcodec.format.tiling import Box
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.raster.mosaic import Canvas, MosaicLayout, Piece
from nfcodec.reader.variables import with_variable_tags


def _check_all(sources: Sequence[Source]) -> None:
    for source in sources:
        source.check_unchanged()


class MosaicSource(Source):
    """It opens a tile only while it reads from it, and can be pickled."""

    name = "mosaic"

    def __init__(self, recipes: Sequence[SourceRecipe]) -> None:
        self._tiles = [recipe.portable() for recipe in recipes]
        rasters = [with_variable_tags(tile, tile.raster) for tile in self._tiles]
        self._layout = MosaicLayout([tile.name for tile in self._tiles], rasters)
        self.raster = self._layout.raster
        self.files = [file for tile in self._tiles for file in tile.files]
        self.stored_bytes = sum(tile.stored_bytes for tile in self._tiles)
        self.rounded_members = [member for tile in self._tiles for member in tile.rounded_members]
        self.check_unchanged = partial(_check_all, self._tiles)

    def _refuse_conflict(self, pieces: list[Piece], box: Box, band: int, place: np.ndarray) -> None:
        row, column = (place + [span.start for span in pieces[-1].target] + box[:2]).tolist()
        holders = [
            self._tiles[piece.number].name for piece in self._layout.pieces(Box(row, column, row + 1, column + 1))
        ]
        where = f"band {band + 1}, row {row}, column {column} of the mosaic"
        raise NfzError(f"{' and '.join(holders)} overlap and disagree at {where}; one of the cells would be lost")

    def _canvases(self, bands: list[int], box: Box) -> list[Canvas]:
        canvases = [Canvas(self.raster, band, box.shape) for band in bands]
        pieces = list(self._layout.pieces(box))
        for count, piece in enumerate(pieces, 1):
            with self._tiles[piece.number].opened() as source:
                for band, canvas, values in zip(bands, canvases, source.read_bands(bands, piece.source), strict=True):
                    described = source.raster.bands[band]
                    mask = None if described.mask is None else source.read_mask(band, piece.source)
                    cells = MaskedCells(values, described.nodata_value, mask)
                    if len(conflicts := canvas.conflicts(piece.target, cells)):
                        self._refuse_conflict(pieces[:count], box, band, conflicts[0])
                    canvas.paste(piece.target, cells)
        return canvases

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return np.stack([canvas.cells for canvas in self._canvases(bands, box)])

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        return self._canvases([band], box)[0].valid * np.uint8(255)

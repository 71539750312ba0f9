"""The tiles of one .nfz file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.chunks import Model, decode_chunk
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.tiles import TileProvider


class FileTiles(TileProvider):
    def __init__(self, file: NfzFile, cache: PlaneCache) -> None:
        self.file = file
        self.name = file.name
        self.raster = file.header.raster
        self.tiling = self._layout = file.layout
        self.planes = file.header.planes
        self._cache = cache
        try:
            self._model = Model(file.front)
        except FormatError as error:
            raise FormatError(f"cannot read {file.name}: {error}") from None
        self.surface = self._model.surface

    def decode(self, chunk: int, validity_only: bool = False) -> list[np.ndarray]:
        """A chunk's planes, past the cache."""
        try:
            return decode_chunk(self._model, self.file.records(chunk), chunk, validity_only)
        except FormatError as error:
            tile, _ = self._layout.locate(chunk)
            raise FormatError(f"{self.name}: {self.tiling.name(tile)} is damaged: {error}") from None

    def plane(self, tile: int, plane: int, validity_only: bool = False) -> np.ndarray:
        group = self._layout.group_of[plane]
        chunk = self._layout.chunk(tile, group)
        planes = self._cache.get((chunk, validity_only), lambda: self.decode(chunk, validity_only))
        return planes[plane - self._layout.planes_of[group].start]

    def _missing_chunks(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> Iterator[int]:
        groups = {self._layout.group_of[plane] for band in bands for plane in self.raster.planes_of_band(band)}
        chunks = (self._layout.chunk(tile, group) for tile in set(tiles()) for group in groups)
        yield from (chunk for chunk in chunks if (chunk, False) not in self._cache)

    def expecting(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> AbstractContextManager[None]:
        return self.file.expecting(self._missing_chunks(tiles, bands))

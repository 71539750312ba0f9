"""Decoded tiles, through a cache that is limited in bytes and safe across threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from nfcodec.cells.piece import Piece
from nfcodec.container.tiling import Box
from nfcodec.forks import watch_forks
from nfcodec.reading.chunks import ChunkDecoder

LOCKS = 61


class Part(NamedTuple):
    """Where a box meets a tile."""

    tile: int
    source: tuple[slice, slice]  # In the tile.
    target: tuple[slice, slice]  # In the box.


class Tiles:
    def __init__(self, decoder: ChunkDecoder, cache_bytes: int) -> None:
        self.decoder, self._cache_bytes = decoder, cache_bytes
        self.header, self.tiling = decoder.container.header, decoder.container.tiling
        self.raster, self.planes = self.header.raster, self.header.planes
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        self._room = self._cache_bytes
        self._cache: OrderedDict[tuple[int, int, bool], list[np.ndarray]] = OrderedDict()
        self._cache_lock = threading.Lock()
        # Threads that want the same chunk wait for one of them to decode it.
        self._decoding = [threading.Lock() for _ in range(LOCKS)]

    def _missing_chunks(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> Iterator[int]:
        parts = self.raster.parts
        planes = {band * parts + part for band in bands for part in range(parts)}
        planes |= {mask for band in bands if (mask := self.raster.bands[band].mask) is not None}
        groups = {self.tiling.group_of[plane] for plane in planes}
        for tile in set(tiles()):
            yield from (self.tiling.chunk(tile, group) for group in groups if (tile, group, False) not in self._cache)

    def expecting(self, tiles: Callable[[], Iterable[int]], bands: Sequence[int]) -> AbstractContextManager[None]:
        """Announce a read. `tiles` is called only for a remote file."""
        return self.decoder.container.expecting(self._missing_chunks(tiles, bands))

    def _plane(self, tile: int, plane: int, outline: bool) -> np.ndarray:
        group = self.tiling.group_of[plane]
        key = (tile, group, outline)
        with self._decoding[self.tiling.chunk(tile, group) % LOCKS]:
            with self._cache_lock:
                if planes := self._cache.get(key):
                    self._cache.move_to_end(key)
            if not planes:
                planes = self.decoder.decode(*key)
                with self._cache_lock:
                    self._cache[key] = planes
                    self._room -= sum(cells.nbytes for cells in planes)
                    # The newest chunk stays whatever the limit, for the other bands in it.
                    while self._room < 0 and len(self._cache) > 1:
                        self._room += sum(cells.nbytes for cells in self._cache.popitem(last=False)[1])
        return planes[plane - self.tiling.planes_of[group].start]

    def values(self, tile: int, band: int, index: tuple, outline: bool = False) -> np.ndarray:
        """`index` of a band's cells in a tile. Bands count from 0. The result may be the cache's own memory."""
        if self.raster.dtype == "bool":
            return self._plane(tile, band, outline)[index] != 0
        if self.raster.parts == 1:
            return self._plane(tile, band, outline)[index].view(self.raster.dtype)
        parts = [self._plane(tile, 2 * band + part, outline)[index] for part in range(2)]
        return np.stack(parts, axis=-1).view(self.raster.dtype)[..., 0]

    def piece(self, tile: int, band: int, index: tuple, outline: bool = False) -> Piece:
        values, own = self.values(tile, band, index, outline), self.raster.bands[band]
        return Piece(
            values, own.nodata_value, None if own.mask is None else self._plane(tile, own.mask, outline)[index]
        )

    def parts(self, box: Box, wrap: bool = False) -> Iterator[Part]:
        """With `wrap`, columns past the sides of a global raster come from its other side."""
        whole, period = self.tiling.whole, self.raster.wrap
        stretches = [(whole, 0)]
        if wrap and period:
            for turn in range(box.left // period, (box.right - 1) // period + 1):
                left, right = turn * period, (turn + 1) * period
                if turn < 0 or right > whole.right:
                    stretches.append(
                        (Box(0, max(whole.right - left, 0) if turn > 0 else 0, whole.bottom, period), left)
                    )
        for stretch, shift in stretches:
            shifted = box._replace(left=box.left - shift, right=box.right - shift)
            for piece in shifted.clipped(stretch).blocks(*self.tiling.shape):
                tile = self.tiling.tile_at(piece.top, piece.left)
                yield Part(tile, piece.within(self.tiling.box(tile)), piece.within(shifted))

    def wrapped(self, columns: np.ndarray) -> np.ndarray:
        """Positions past the sides of a global raster, moved onto it."""
        if not self.raster.wrap:
            return columns
        with np.errstate(invalid="ignore"):
            return np.where((columns < 0) | (columns >= self.raster.width), columns % self.raster.wrap, columns)

    def clear(self) -> None:
        with self._cache_lock:
            self._room += sum(cells.nbytes for planes in self._cache.values() for cells in planes)
            self._cache.clear()

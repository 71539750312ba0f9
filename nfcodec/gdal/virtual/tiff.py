"""A tiled TIFF that exists only as a file object, and gets each block when GDAL reads it.

Blocks are stored-block Deflate. For an uncompressed TIFF, GDAL's direct I/O would turn a failed read into zeros.
"""

import io
import logging
import struct
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from rasterio.windows import Window

from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata
from nfcodec.gdal.environment import streaming
from nfcodec.gdal.geotiff import BLOCK, create, interleaved
from nfcodec.gdal.hidden_facts import as_vrt
from nfcodec.gdal.sidecar import tag_elements
from nfcodec.runtime.forks import watch_forks
from nfcodec.runtime.interrupts import gdal_callback, guarding_callbacks, interruptible, is_interrupted, postpone

TILE_OFFSETS = 324
TILE_BYTE_COUNTS = 325
LONG8 = 16
ENTRY = struct.Struct("<HHQQ")
# Gives (bands, rows, columns) for bands that count from 0; for None, the validity of the first band.
Fetch = Callable[[list[int] | None, Box], np.ndarray]


@contextmanager
def _empty_tiff(raster: Raster, nodata: Nodata, masked: bool) -> Iterator[Path]:
    with streaming(GDAL_TIFF_INTERNAL_MASK=True), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells")
        with create(path, raster, nodata, bigtiff="yes", sparse_ok="yes", endianness="little") as tiff:
            if masked:
                tiff.write_mask(np.zeros((1, 1), np.uint8), window=Window(0, 0, 1, 1))
        yield path


def skeleton(raster: Raster, nodata: Nodata, masked: bool) -> dict[str, bytes]:
    """A TIFF with no blocks and any sidecar, by suffix. GDAL writes them, so they are as in an exported file."""
    with _empty_tiff(raster, nodata, masked) as tiff:
        return {path.name.removeprefix(tiff.name): path.read_bytes() for path in tiff.parent.iterdir()}


def vrt_over(tiff_name: str, raster: Raster, nodata: Nodata, masked: bool) -> bytes:
    """A VRT that says all that the TIFF and its sidecar would, for a GDAL that reads no sidecars."""
    with _empty_tiff(raster, nodata, masked) as tiff:
        vrt = as_vrt(str(tiff), COPY_SRC_MDD="YES")
    for source in vrt.iter("SourceFilename"):
        source.text = tiff_name
        source.set("relativeToVRT", "1")
    for element, band in zip(vrt.findall("VRTRasterBand"), raster.bands, strict=True):
        element.extend(tag_elements({namespace: tags for namespace, tags in band.tags.items() if namespace}))
    return bytes(ElementTree.tostring(vrt, "utf-8"))


class VirtualTiff(io.RawIOBase):
    def __init__(self, raster: Raster, nodata: Nodata, masked: bool, fetch: Fetch, read_ahead: int) -> None:
        self._fetch = fetch
        self._read_ahead = read_ahead
        self._whole = Box(0, 0, raster.height, raster.width)
        self._across = -(-raster.width // BLOCK)
        self._tiles = self._across * -(-raster.height // BLOCK)
        count = len(raster.bands)
        self._layers: list[list[int] | None] = (
            [[*range(count)]] if interleaved(raster) else [[band] for band in range(count)]
        )
        block_bytes = BLOCK**2 * np.dtype(raster.dtype).itemsize * (count if interleaved(raster) else 1)
        # Every block gets the same room, so that its place is known before it is made.
        self._slot = block_bytes + block_bytes // 1000 + 64
        self._front = bytearray(skeleton(raster, nodata, masked)[""])
        self._point_to_slots([len(self._layers) * self._tiles, *[self._tiles] * masked])
        self._layers += [None] * masked
        self._size = len(self._front) + len(self._layers) * self._tiles * self._slot
        self._position = 0
        self._current = (-1, b"")
        self.error: Exception | None = None
        self.after_fork()
        watch_forks(self)
        self._guard = ExitStack()
        self._guard.enter_context(guarding_callbacks())

    def after_fork(self) -> None:
        self._pool = ThreadPoolExecutor(max(self._read_ahead, 1))
        self._pending: dict[int, Future[bytes]] = {}

    def _point_to_slots(self, counts: list[int]) -> None:
        front = self._front
        (directory,) = struct.unpack_from("<Q", self._front, 8)
        first = len(front) + 16 * sum(counts)
        for count in counts:
            (entries,) = struct.unpack_from("<Q", front, directory)
            arrays = {TILE_OFFSETS: first + np.arange(count) * self._slot, TILE_BYTE_COUNTS: np.full(count, self._slot)}
            for at in range(directory + 8, directory + 8 + entries * ENTRY.size, ENTRY.size):
                if (tag := ENTRY.unpack_from(front, at)[0]) in arrays:
                    ENTRY.pack_into(front, at, tag, LONG8, count, arrays[tag][0] if count == 1 else len(front))
                    front += arrays[tag].astype("<u8").tobytes()
            (directory,) = struct.unpack_from("<Q", front, directory + 8 + entries * ENTRY.size)
            first += count * self._slot

    def _make_block(self, number: int) -> bytes:
        layer, tile = divmod(number, self._tiles)
        top, left = (side * BLOCK for side in divmod(tile, self._across))
        box = Box(top, left, top + BLOCK, left + BLOCK).clipped(self._whole)
        cells = self._fetch(self._layers[layer], box)
        block = np.zeros((BLOCK, BLOCK, len(cells)), cells.dtype.newbyteorder("<"))
        block[: box.shape[0], : box.shape[1]] = cells.transpose(1, 2, 0)
        return zlib.compress((np.packbits(block) if self._layers[layer] is None else block).data, 0).ljust(
            self._slot, b"\0"
        )

    @interruptible
    def _block(self, number: int) -> bytes:
        if number != self._current[0]:
            # GDAL asks for one block at a time. While it goes in order, other cores decode the next ones.
            last = min(number + 2 * self._read_ahead, (number // self._tiles + 1) * self._tiles - 1)
            wanted = range(number, last + 1 if number == self._current[0] + 1 else number)
            self._pending = {at: self._pending.get(at) or self._pool.submit(self._make_block, at) for at in wanted}
            self._current = number, self._pending[number].result() if wanted else self._make_block(number)
        return self._current[1]

    @gdal_callback
    def read(self, size: int = -1) -> bytes:
        parts = []
        end = self._size if size < 0 else min(self._position + size, self._size)
        while self._position < end and not is_interrupted():
            number, offset = divmod(self._position - len(self._front), self._slot)
            try:
                data, offset = (self._front, self._position) if number < 0 else (self._block(number), offset)
            except (KeyboardInterrupt, SystemExit) as error:
                postpone(error, sys._getframe())
                break
            except Exception as error:
                # An exception cannot pass through GDAL, but a short read makes it fail.
                logging.getLogger("nfcodec").info("%s", error)
                self.error = error
                break
            parts.append(data[offset : offset + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    @gdal_callback
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    @gdal_callback
    def close(self) -> None:
        super().close()
        if hasattr(self, "_guard"):
            self._pool.shutdown(cancel_futures=True)
            self._guard.close()

"""A virtual TIFF as a file object, for GDAL in this process."""

import io
import logging
import sys
from contextlib import ExitStack

from nfcodec.gdal.virtual.cursor import TiffCursor
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.runtime.interrupts import gdal_callback, guarding_callbacks, interruptible, is_interrupted, postpone


class TiffFile(io.RawIOBase):
    """An exception cannot pass through GDAL, so a read that fails keeps it in `error`, and makes GDAL fail."""

    def __init__(self, tiff: VirtualTiff, threads: int, reads_ahead: bool) -> None:
        self._size = tiff.size
        self._position = 0
        self.error: Exception | None = None
        self._cursor = TiffCursor(tiff, threads, reads_ahead, self._record)
        self._resources = ExitStack()
        self._resources.enter_context(guarding_callbacks())
        self._resources.callback(self._cursor.close)

    def _record(self, error: Exception) -> None:
        logging.getLogger("nfcodec").info("%s", error)
        self.error = error

    @interruptible
    def _read(self, spans: list[range]) -> list[bytes]:
        try:
            return [] if is_interrupted() else self._cursor.read(spans)
        except Exception as error:
            self._record(error)
            return []

    def _span(self, start: int, size: int) -> range:
        return range(min(start, self._size), self._size if size < 0 else min(start + size, self._size))

    @gdal_callback
    def read(self, size: int = -1) -> bytes:
        try:
            data = b"".join(self._read([self._span(self._position, size)]))
        except (KeyboardInterrupt, SystemExit) as error:
            postpone(error, sys._getframe())
            return b""
        self._position += len(data)
        return data

    @gdal_callback
    def get_byte_ranges(self, offsets: list[int], sizes: list[int]) -> list[bytes]:
        """How rasterio asks for all the blocks of a window at once."""
        try:
            found = self._read(list(map(self._span, offsets, sizes)))
        except (KeyboardInterrupt, SystemExit) as error:
            postpone(error, sys._getframe())
            found = []
        # rasterio would leave old memory in place of missing bytes. Zeros are no block that GDAL accepts.
        return found or list(map(bytes, sizes))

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
        if hasattr(self, "_resources"):
            self._resources.close()

"""Byte ranges of a .nfz, and those of a path, a file object or memory."""

import io
import os
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nfcodec.errors import NfzError, explained
from nfcodec.runtime.forks import watch_forks

Location = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO


class ByteRange(NamedTuple):
    data: bytes
    revision: Hashable  # Changes when the file does: its size, with its time or its ETag.


class ByteSource:
    """Safe across threads and forks."""

    name: str
    location: Location  # What opens it again, also in another process.
    remote = False  # Whether each read costs a request.

    def read(self, offset: int, count: int) -> ByteRange:
        """Fewer bytes than `count` only at the end."""
        raise NotImplementedError

    def size(self) -> int | None:
        """None where asking would cost a request."""
        return None

    def close(self) -> None:
        pass


class FileBytes(ByteSource):
    def __init__(self, file: BinaryIO, name: str, location: Location) -> None:
        self._file = file
        self.name = name
        self.location = location
        self._lock = threading.Lock()
        self._shares_position = False
        # Forked processes share a file's position, but pread does not use it.
        self._can_pread = isinstance(getattr(file, "raw", file), io.FileIO) and hasattr(os, "pread")
        with explained(f"cannot read {name}", ValueError):
            file.seek(0, os.SEEK_END)
            self._size = file.tell()
        watch_forks(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._shares_position = not isinstance(self._file, io.BytesIO)

    def read(self, offset: int, count: int) -> ByteRange:
        count = max(min(count, self._size - offset), 0)
        with self._lock, explained(f"cannot read {self.name}", ValueError):
            if self._can_pread:
                data = os.pread(self._file.fileno(), count, offset)
                status = os.fstat(self._file.fileno())
                return ByteRange(data, (status.st_size, status.st_mtime_ns))
            if self._shares_position:
                raise NfzError(f"{self.name} was opened before a fork; open it again in this process")
            self._file.seek(offset)
            return ByteRange(self._file.read(count), None)

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        if self._file is not self.location:
            self._file.close()

    __del__ = close


class PathBytes(ByteSource):
    """Opens the file for each read, so that any number of them can be in use."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.location = self._path = path
        self._size = path.stat().st_size

    def read(self, offset: int, count: int) -> ByteRange:
        with explained(f"cannot read {self.name}"), self._path.open("rb") as file:
            status = os.fstat(file.fileno())
            file.seek(offset)
            data = file.read(max(min(count, status.st_size - offset), 0))
        return ByteRange(data, (status.st_size, status.st_mtime_ns, status.st_ino))

    def size(self) -> int:
        return self._size

"""Byte ranges from wherever a .nfz is: a path, a URL, a file object or memory."""

import io
import os
import re
import threading
from pathlib import Path
from typing import BinaryIO

from nfcodec.errors import NfzError, OptionError, explained

Location = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO


def is_url(location: object) -> bool:
    return isinstance(location, str) and re.match(r"[A-Za-z][\w+.-]+://", location) is not None


def is_nfz_name(location: object) -> bool:
    name = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    return str(name.partition("?")[0] if is_url(name) else name).lower().endswith(".nfz")


class Origin:
    """Safe across threads."""

    name: str
    location: Location  # What opens it again, also in another process.

    def read(self, offset: int, count: int) -> bytes:
        """Fewer bytes than `count` only at the end."""
        raise NotImplementedError

    def size(self) -> int | None:
        """None where asking would cost a request."""
        return None

    def close(self) -> None:
        pass


class _FileOrigin(Origin):
    def __init__(self, file: BinaryIO, name: str, location: Location) -> None:
        self._file, self.name, self.location = file, name, location
        self._lock = threading.Lock()
        with explained(f"cannot read {name}", ValueError):
            self._size = file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        count = max(min(count, self._size - offset), 0)
        with self._lock, explained(f"cannot read {self.name}", ValueError):
            # Forked processes share a file's position, but pread does not use it.
            if isinstance(self.location, Path) and hasattr(os, "pread"):
                return os.pread(self._file.fileno(), count, offset)
            self._file.seek(offset)
            return self._file.read(count)

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        if self._file is not self.location:
            self._file.close()

    __del__ = close


def open_origin(location: Location) -> Origin:
    if isinstance(location, bytes | bytearray | memoryview):
        data = bytes(location)
        return _FileOrigin(io.BytesIO(data), "the data", data)
    if is_url(location):
        from nfcodec.container.remote import RemoteOrigin

        return RemoteOrigin(str(location))
    if isinstance(location, str | os.PathLike):
        name, path = os.fspath(location), Path(location).absolute()
        with explained(f"cannot read {name}", ValueError):
            return _FileOrigin(path.open("rb"), name, path)
    if isinstance(location, io.TextIOBase):
        raise NfzError("the file object is in text mode; open it with 'rb'")
    if not hasattr(location, "seek"):
        raise OptionError(f"expected a path, URL, file object or bytes, not {type(location).__name__}")
    return _FileOrigin(location, str(getattr(location, "name", "the file object")), location)

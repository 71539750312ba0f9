"""Chooses the ByteSource for a location."""

import io
import os
from pathlib import Path

from nfcodec.errors import NfzError, OptionError, explained, import_extra
from nfcodec.io.byte_sources import ByteSource, FileBytes, Location, PathBytes
from nfcodec.names import display_name, is_url


def open_bytes(location: Location, keep_open: bool = True) -> ByteSource:
    """Without `keep_open`, a path holds no descriptor between reads."""
    if isinstance(location, bytes | bytearray | memoryview):
        data = bytes(location)
        return FileBytes(io.BytesIO(data), "the data", data)
    if is_url(location):
        import_extra("tenacity", "remote")
        from nfcodec.io.remote import open_url

        return open_url(str(location))
    if isinstance(location, str | os.PathLike):
        name = display_name(location)
        path = Path(location).absolute()
        with explained(f"cannot read {name}", ValueError):
            return FileBytes(path.open("rb"), name, path) if keep_open else PathBytes(path, name)
    if isinstance(location, io.TextIOBase):
        raise NfzError("the file object is in text mode; open it with 'rb'")
    if not hasattr(location, "seek"):
        raise OptionError(f"expected a path, URL, file object or bytes, not {type(location).__name__}")
    return FileBytes(location, display_name(str(getattr(location, "name", "the file object"))), location)

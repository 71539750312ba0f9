"""Byte ranges of a URL, through fsspec."""

from urllib.parse import urlsplit

from nfcodec.container.origins import Origin
from nfcodec.errors import NfzError, explained, import_extra

ATTEMPTS = 3


class RemoteOrigin(Origin):
    def __init__(self, url: str) -> None:
        # Passwords and signed queries stay out of messages.
        parts = urlsplit(url)
        self.name, self.location = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", url
        fsspec = import_extra("fsspec", "remote")
        if parts.scheme in ("http", "https"):
            import_extra("aiohttp", "remote")
        with explained(f"cannot read {self.name}", ValueError, ImportError):
            self._system, self._path = fsspec.core.url_to_fs(url)
        self._whole: bytes | None = None

    def _fetch(self, offset: int, count: int) -> bytes:
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return bytes(self._system.cat_file(self._path, start=offset, end=offset + count))
            except FileNotFoundError:
                raise NfzError(f"cannot read {self.name}: not found") from None
            except Exception as error:  # Each protocol's client has its own errors, and they quote the URL.
                status = getattr(error, "status", None)
                if attempt == ATTEMPTS or (isinstance(status, int) and status < 500):
                    reason = f"HTTP status {status}" if status else type(error).__name__
                    raise NfzError(f"cannot read {self.name}: {reason}") from None
        raise AssertionError("the last attempt returns or raises")

    def read(self, offset: int, count: int) -> bytes:
        if self._whole is None:
            data = self._fetch(offset, count)
            if len(data) == count or (len(data) < count and offset > 0):
                return data
            # The file is shorter than the first request, or the server ignores ranges.
            self._whole = data
        return self._whole[offset : offset + count]

    def size(self) -> int | None:
        return None if self._whole is None else len(self._whole)

"""Byte ranges of a URL, through fsspec."""

import re
import string
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote
from zipfile import BadZipFile

import tenacity

from nfcodec.errors import NfzError, import_extra
from nfcodec.io.byte_sources import ByteRange, ByteSource
from nfcodec.names import display_name, is_url
from nfcodec.runtime.forks import watch_forks

MAX_ATTEMPTS = 5
FIRST_BACKOFF_SECONDS = 0.2
STALL_SECONDS = 12.0  # Without a byte, while connecting or reading.
MAX_STALLS = 2
MAX_RETRY_AFTER_SECONDS = 60.0
TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600)}


def _status(error: BaseException) -> int | None:
    status = getattr(error, "status", None)
    return status if isinstance(status, int) else None


def _retry_after(error: BaseException) -> float:
    """The seconds that the server asks us to wait. It gives a number or a date."""
    text = (getattr(error, "headers", None) or {}).get("Retry-After", "").strip()
    with suppress(ValueError):
        return float(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    return 0.0


def _is_transient(error: BaseException) -> bool:
    if status := _status(error):
        return status in TRANSIENT_STATUSES and _retry_after(error) <= MAX_RETRY_AFTER_SECONDS
    lasting = (NfzError, FileNotFoundError, PermissionError, IsADirectoryError, ValueError, KeyError, BadZipFile)
    return isinstance(error, Exception) and not isinstance(error, lasting)


def _reason(error: Exception) -> str:
    """Each protocol's client has its own errors, and their texts quote the URL with its credentials."""
    status = _status(error)
    if status == HTTPStatus.NOT_FOUND or isinstance(error, FileNotFoundError | KeyError):
        return "not found"
    if isinstance(error, TimeoutError):
        return f"timed out, with no answer for {STALL_SECONDS:g} seconds"
    return f"HTTP status {status}" if status else getattr(error, "strerror", None) or type(error).__name__


def _with_retries(request: Callable[[], Any], name: str) -> Any:
    backoff = tenacity.wait_exponential(FIRST_BACKOFF_SECONDS) + tenacity.wait_random(0, FIRST_BACKOFF_SECONDS / 2)

    def stop(state: Any) -> bool:
        stalled = isinstance(state.outcome.exception(), TimeoutError)
        return bool(state.attempt_number >= (MAX_STALLS if stalled else MAX_ATTEMPTS))

    def wait(state: Any) -> float:
        return float(max(backoff(state), _retry_after(state.outcome.exception())))

    retrying = tenacity.Retrying(stop=stop, wait=wait, retry=tenacity.retry_if_exception(_is_transient), reraise=True)
    try:
        return retrying(request)
    except NfzError:
        raise
    except Exception as error:
        raise NfzError(f"cannot read {name}: {_reason(error)}") from None


def _http_options() -> dict[str, Any]:
    aiohttp = import_extra("aiohttp", "remote")
    session = {
        # Ranges of a compressed response are not ranges of the file.
        "headers": {"Accept-Encoding": "identity"},
        "timeout": aiohttp.ClientTimeout(sock_connect=STALL_SECONDS, sock_read=STALL_SECONDS),
        "trust_env": True,  # For the proxy settings.
        "requote_redirect_url": False,
    }
    # A signature covers the URL's exact characters, so it must not be quoted again.
    return {"encoded": True, "client_kwargs": session}


def _quoted(url: str) -> str:
    """Only what cannot be sent as it is, such as spaces, changes."""
    return quote(url, safe=string.punctuation)


class _FsspecBytes(ByteSource):
    remote = True

    def __init__(self, url: str) -> None:
        self.name = display_name(url)
        self.location = url
        self._connection: tuple[Any, str] | None = None
        watch_forks(self)

    def after_fork(self) -> None:
        self._connection = None

    def _open_file_system(self, fsspec: Any) -> Any:
        url = str(self.location)
        # A cached archive would keep the listing of a file that has since been replaced.
        options: dict[str, Any] = {"skip_instance_cache": True} if "::" in url else {}
        if link := re.search(r"(?<=::)(https?)://.*", url):
            url = url[: link.start()] + _quoted(link[0])
            options[link[1]] = _http_options()
        return fsspec.core.url_to_fs(url, **options)

    def connect(self) -> tuple[Any, str]:
        """The file system, and the path in it."""
        if self._connection is None:
            try:
                self._connection = self._open_file_system(import_extra("fsspec", "remote"))
            except (ValueError, ImportError) as error:  # The protocol is unknown, or its package is missing.
                raise NfzError(f"cannot read {self.name}: {error}") from None
        return self._connection

    def _request(self, offset: int, count: int) -> ByteRange:
        system, path = self.connect()
        if "::" in str(self.location):  # fsspec's caches give ranges only through a file object.
            with system.open(path, "rb") as file:
                file.seek(offset)
                data = file.read(count)
        else:
            data = bytes(system.cat_file(path, start=offset, end=offset + count))
        if "cache::" in str(self.location):  # A cache keeps the revision that it first saw.
            return ByteRange(data, None)
        system.invalidate_cache(path)
        facts = system.info(path)
        keys = ("size", "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
        return ByteRange(data, tuple(str(facts.get(key)) for key in keys))

    def read(self, offset: int, count: int) -> ByteRange:
        found: ByteRange = _with_retries(lambda: self._request(offset, count), self.name)
        return found


class _HttpBytes(_FsspecBytes):
    """Uses fsspec's session itself, because the response's headers say which revision of the file it is from."""

    _whole: ByteRange | None = None  # From a server that ignores ranges.

    def _open_file_system(self, fsspec: Any) -> Any:
        return fsspec.filesystem("http", **_http_options()), _quoted(str(self.location))

    async def _get(self, system: Any, url: str, offset: int, count: int) -> ByteRange:
        session = await system.set_session()
        headers = {"Range": f"bytes={offset}-{offset + count - 1}"}
        async with session.get(system.encode_url(url), headers=headers) as response:
            span, _, size = response.headers.get("Content-Range", "").removeprefix("bytes ").partition("/")
            revision = (size, response.headers.get("ETag"), response.headers.get("Last-Modified"))
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return ByteRange(b"", revision)
            response.raise_for_status()
            data = await response.read()
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            self._whole = ByteRange(data, revision)
            return ByteRange(data[offset : offset + count], revision)
        if span and span.partition("-")[0] != str(offset):
            raise NfzError(f"cannot read {self.name}: the server sent another range than it was asked for")
        # Some servers send less of a long range than was asked for.
        if 0 < len(data) < count and size.isdigit() and offset + len(data) < int(size):
            rest = await self._get(system, url, offset + len(data), count - len(data))
            return ByteRange(data + rest.data, revision if rest.revision == revision else rest.revision)
        return ByteRange(data[:count], revision)

    def _request(self, offset: int, count: int) -> ByteRange:
        if self._whole is not None:
            return ByteRange(self._whole.data[offset : offset + count], self._whole.revision)
        system, url = self.connect()
        sync = import_extra("fsspec.asyn", "remote").sync
        found: ByteRange = sync(system.loop, self._get, system, url, offset, count)
        return found

    def size(self) -> int | None:
        return None if self._whole is None else len(self._whole.data)


def open_url(url: str) -> _FsspecBytes:
    return _HttpBytes(url) if url.lower().startswith(("http://", "https://")) else _FsspecBytes(url)


def list_url(folder: str) -> list[str]:
    """The URLs of the files in a folder, at any depth. Over HTTP, they are the links of its index."""
    source = open_url(folder)
    system, path = source.connect()
    found = _with_retries(lambda: system.find(path), source.name)
    return [name if is_url(name) else system.unstrip_protocol(name) for name in found]

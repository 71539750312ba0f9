"""Answers the requests of one connection. A file's path is /TOKEN/FOLDER/NAME.tif."""

import hmac
import ipaddress
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from nfcodec.errors import NfzError
from nfcodec.gdal.server.catalog import Catalog, Entry
from nfcodec.gdal.sidecar import SUFFIX
from nfcodec.gdal.virtual.cursor import TiffCursor

BATCH_BYTES = 2**23
_RANGE = re.compile(r"bytes=([0-9]{0,19})-([0-9]{0,19})")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]*)?")


@dataclass
class Site:
    """What all of a server's connections share."""

    catalog: Catalog
    token: str
    host_names: set[str]
    threads: int
    decoding: threading.Semaphore  # Bounds the memory, however many clients there are.
    on_error: Callable[[NfzError], None]

    def answers_to(self, host_header: str) -> bool:
        """A web page can reach us through a name of its own that resolves to us, but then the header has that name."""
        if not (found := _HOST.fullmatch(host_header.lower())):
            return False
        try:
            ipaddress.ip_address(found[1] or found[2])
        except ValueError:
            return found[2] in self.host_names
        return True


def parse_range(header: str, size: int) -> range:
    """Empty unless it is one range that starts within the file."""
    found = _RANGE.fullmatch(header.strip())
    if not found or not any(found.groups()):
        return range(0)
    if not found[1]:
        return range(max(size - int(found[2]), 0), size)
    return range(min(int(found[1]), size), min(int(found[2] or size) + 1, size))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120  # Seconds after which an idle connection gives up its thread.

    def __init__(self, site: Site, *arguments: Any) -> None:
        self._site = site
        self._cursor: TiffCursor | None = None
        try:
            super().__init__(*arguments)
        except (ConnectionError, TimeoutError):
            pass  # The client has gone.
        finally:
            if self._cursor:
                self._cursor.close()

    def log_message(self, *arguments: Any) -> None:
        """The library never prints, and a request's line holds the token."""

    def _begin(self, status: HTTPStatus, length: int = 0, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(length), "Accept-Ranges": "bytes", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        site = self._site
        _, token, folder, name = [*self.path.partition("?")[0].split("/", 3), "", "", ""][:4]
        if not site.answers_to(self.headers.get("Host", "")):
            return self._begin(HTTPStatus.MISDIRECTED_REQUEST)
        if not hmac.compare_digest(token.encode(), site.token.encode()):
            return self._begin(HTTPStatus.FORBIDDEN)
        if (entry := site.catalog.find(folder)) is None:
            return self._begin(HTTPStatus.NOT_FOUND)
        try:
            self._send_file(entry, name)
        except NfzError as error:
            site.on_error(error)
            self._begin(HTTPStatus.INTERNAL_SERVER_ERROR)

    do_HEAD = do_GET

    def _send_file(self, entry: Entry, name: str) -> None:
        tiff = self._site.catalog.tiff(entry)
        if name == entry.name:
            if self._cursor is None or self._cursor.tiff is not tiff:
                if self._cursor:
                    self._cursor.close()
                self._cursor = TiffCursor(tiff, self._site.threads, not entry.remote, self._site.on_error)
            self._send(tiff.size, "image/tiff", self._tiff_bytes)
        elif name == entry.name + SUFFIX and tiff.sidecar:
            self._send_text(tiff.sidecar, "application/xml")
        elif not name:
            # Without an index in this form, GDAL asks for some forty sidecars one by one.
            names = [entry.name, *[entry.name + SUFFIX] * bool(tiff.sidecar)]
            title = f"<title>Index of /{self._site.token}/{entry.folder}</title>"
            self._send_text("\n".join([title, *(f'<a href="{n}">{n}</a>' for n in names), ""]).encode(), "text/html")
        else:
            self._begin(HTTPStatus.NOT_FOUND)

    def _tiff_bytes(self, span: range) -> Iterator[bytes]:
        assert self._cursor is not None
        for start in range(span.start, span.stop, BATCH_BYTES):
            with self._site.decoding:
                (data,) = self._cursor.read([range(start, min(start + BATCH_BYTES, span.stop))])
            yield data

    def _send_text(self, text: bytes, content_type: str) -> None:
        self._send(len(text), content_type, lambda span: iter([text[span.start : span.stop]]))

    def _send(self, size: int, content_type: str, read: Callable[[range], Iterator[bytes]]) -> None:
        headers = {"Content-Type": content_type}
        wanted = self.headers.get("Range")
        span = range(size) if wanted is None else parse_range(wanted, size)
        if not span:
            return self._begin(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE, 0, {"Content-Range": f"bytes */{size}"})
        if wanted is not None:
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
        batches = read(span) if self.command == "GET" else iter([b""])
        first = next(batches)  # Up to here, a failure can still be told by the status.
        self._begin(HTTPStatus.OK if wanted is None else HTTPStatus.PARTIAL_CONTENT, len(span), headers)
        self.wfile.write(first)
        try:
            for batch in batches:
                self.wfile.write(batch)
        except NfzError as error:
            self._site.on_error(error)
            self.close_connection = True  # The client sees that the answer is short.

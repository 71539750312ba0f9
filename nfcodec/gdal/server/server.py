"""`nfcodec.serve`."""

from __future__ import annotations

import logging
import os
import re
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from socketserver import ThreadingTCPServer
from typing import Any, Self

from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.gdal.server.catalog import Catalog
from nfcodec.gdal.server.handler import Handler, Site
from nfcodec.io.folders import find_files
from nfcodec.runtime.threads import thread_count

PathLike = str | os.PathLike[str]
LOOPBACK = "127.0.0.1"
TOKEN_BYTES = 16
MIN_REQUESTS_AT_ONCE = 16  # Those of a remote file spend their time waiting.


def _log(error: NfzError) -> None:
    logging.getLogger("nfcodec").info("%s", error)


class _Listener(ThreadingTCPServer):
    allow_reuse_address = os.name != "nt"  # On Windows, that would let another program take the port.
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, site: Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._connections: set[Any] = set()
        super().__init__((host, port), partial(Handler, site))

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)

    def server_close(self) -> None:
        super().server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Server:
    """A running server, from `serve`. It ends with `close`, or with its `with` block.

    Attributes:
        paths: For each file that it serves, the /vsicurl/ path under which GDAL opens it.
    """

    paths: dict[str, str]

    def __init__(self, host: str, port: int, site: Site) -> None:
        self.paths = {}
        self._catalog = site.catalog
        with explained(f"cannot listen on {host}, port {port}", OverflowError, UnicodeError):
            self._listener = _Listener(host, port, site)
        shown = socket.gethostname() if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self._root = f"/vsicurl/http://{shown}:{self._listener.server_address[1]}/{site.token}"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def add(self, src: PathLike | list[str]) -> str:
        """Serve one more file, and return its /vsicurl/ path. A file that has been replaced gets a new one.

        Args:
            src: The path or URL of a .nfz. A list is one mosaic, whose key in `paths` is "mosaic".
        """
        entry = self._catalog.add_mosaic(src) if isinstance(src, list) else self._catalog.add(src)
        self.paths["mosaic" if isinstance(src, list) else os.fspath(src)] = path = (
            f"{self._root}/{entry.folder}/{entry.name}"
        )
        return path

    def close(self) -> None:
        """Stop serving, and close every file and connection."""
        self._listener.shutdown()
        self._listener.server_close()
        self._catalog.close()


def serve(
    src: PathLike | Iterable[PathLike] = (),
    *,
    mosaic: bool = False,
    port: int = 0,
    host: str = LOOPBACK,
    token: str | None = None,
    threads: int | None = None,
    on_error: Callable[[NfzError], None] = _log,
) -> Server:
    """Present .nfz files to GDAL's programs and QGIS as tiled TIFFs with overviews, over HTTP, in the background.

    rasterio keeps Python's lock while it opens a URL, so use the paths in other processes. In this one, use `opener`.

    Args:
        src: Paths or URLs of files, or of folders whose .nfz files are served at any depth.
        mosaic: Whether to serve them as one layer.
        port: By default it is any free one.
        host: The address to listen on. With the default, only this machine can connect.
        token: The secret in every path: letters, digits, - and _. By default it is random.
        threads: Cores to use for each request. By default it is all.
        on_error: Called, on any thread, with the cause of a failed read. GDAL itself says only that it failed.
    """
    token = secrets.token_hex(TOKEN_BYTES) if token is None else token
    if not re.fullmatch(r"[A-Za-z0-9_-]+", token):
        raise OptionError("`token` must consist of letters, digits, - and _")
    threads = thread_count(threads)
    names = {"localhost", host.lower(), socket.gethostname().lower()}
    decoding = threading.Semaphore(max(threads, MIN_REQUESTS_AT_ONCE))
    server = Server(host, port, Site(Catalog(), token, names, threads, decoding, on_error))
    try:
        files = find_files([src] if isinstance(src, str | os.PathLike) else src)
        layers: Sequence[str | list[str]] = [files] if mosaic else files
        for layer in layers:
            server.add(layer)
    except BaseException:
        server.close()
        raise
    return server

"""A web server on loopback that holds files in memory, and misbehaves on request."""

import gzip
import multiprocessing
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, body=b"", headers=(), length=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body) if length is None else length, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        data = server.files.get(unquote(urlsplit(self.path).path).lstrip("/"))
        if data is None:
            return self.answer(403 if "secret" in self.path else 404)
        if server.failures:
            status, headers = server.failures.pop(0)
            return self.answer(status, headers=headers)
        with server.lock:
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(server.delay)
        with server.lock:
            server.active -= 1
        headers = {"ETag": f'"{server.etag or zlib.crc32(data)}"'} if server.validators else {}
        if "gzip" in self.headers.get("Accept-Encoding", "") and server.gzips:
            data, headers = gzip.compress(data), headers | {"Content-Encoding": "gzip"}
        if not (server.ranges and self.headers["Range"]):
            server.sent.append(len(data))
            return self.answer(200, data, headers | ({"Accept-Ranges": "bytes"} if server.ranges else {}))
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return self.answer(416, headers=headers | {"Content-Range": f"bytes */{len(data)}"})
        body = data[first : min(last + 1, first + server.longest)]
        server.sent.append(len(body))
        headers["Content-Range"] = f"bytes {first}-{first + len(body) - 1}/{len(data)}"
        if server.drops > 0 and first > 0:
            server.drops -= 1
            self.close_connection = True
            return self.answer(206, body[: len(body) // 2], headers, len(body))
        return self.answer(206, body, headers)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    ranges = validators = True
    gzips = False
    etag = None
    drops = delay = active = most_active = 0
    longest = 2**40

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.lock = files, threading.Lock()
        self.paths, self.sent, self.failures = [], [], []
        self.root = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, request, address):
        pass  # Clients that give up close their connections.


@contextmanager
def serving(files):
    with Server(files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Folder:
    def __init__(self, path):
        self.path = path

    def get(self, name):
        return (self.path / name).read_bytes() if (self.path / name).is_file() else None


@contextmanager
def serving_folder(path):
    """Gives the folder's URL. The server has its own process, since rasterio keeps the GIL in some requests."""
    with Server(Folder(path)) as server:
        child = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
        child.start()
        try:
            yield server.root
        finally:
            child.kill()

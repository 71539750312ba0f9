"""Remote files, from a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import rasterio
import xarray
from rasterio.windows import Window
from surgery import Parts
from terrain import read

import nfcodec


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if not self.path.startswith("/dem.nfz"):
            return self.send_error(403 if "secret" in self.path else 404)
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = server.data[first : last + 1] if server.ranges else server.data
        server.sent.append(len(body))
        self.send_response(206 if server.ranges else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        dropping = server.drops > 0 and first > 0
        server.drops -= dropping
        self.wfile.write(body[: len(body) // 2] if dropping else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tiled):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.ranges, server.drops, server.sent = tiled[0].read_bytes(), True, 0, []
        server.url = f"http://127.0.0.1:{server.server_port}/dem.nfz"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_point_takes_two_requests_and_one_tile(server, tiled):
    with nfcodec.open(server.url) as reader:
        assert reader.interpolate(*reader.xy(600, 600))[0, 0] == read(tiled[1])[600, 600]
    assert server.sent == [4096, len(Parts.of(server.data).chunks[4]) + 4]


def test_every_interface_reads_a_url(server, tiled, nfz):
    expected = read(tiled[1])
    with rasterio.open(server.url, opener=nfcodec.opener) as opened:
        assert np.array_equal(opened.read(1, window=Window(0, 0, 9, 9)), expected[:9, :9])
    assert len(server.sent) <= 3
    assert np.array_equal(xarray.open_dataset(server.url).band_data[0, :9, :9], expected[:9, :9])
    assert nfz("decompress", server.url + "?token=1").status == 0
    assert np.array_equal(read("dem.decoded.tif"), expected)


def test_a_server_that_ignores_ranges_is_read_once(server, tiled):
    server.ranges = False
    assert np.array_equal(nfcodec.decode(server.url), read(tiled[1]))
    assert server.sent == [len(server.data)]


def test_a_dropped_connection_is_retried_and_then_reported(server, tiled):
    server.drops = 2
    assert np.array_equal(nfcodec.decode(server.url), read(tiled[1]))
    server.drops = 1000
    with pytest.raises(nfcodec.NfzError, match=r"cannot read http://127\.0\.0\.1"):
        nfcodec.decode(server.url)


def test_a_cut_remote_file_is_an_error(server):
    server.data = server.data[:-10]
    with pytest.raises(nfcodec.FormatError, match="cut short"):
        nfcodec.decode(server.url)


@pytest.mark.parametrize(("name", "words"), [("gone.nfz?key=hunter2", "not found"), ("secret.nfz?key=hunter2", "403")])
def test_errors_name_the_cause_and_no_credentials(server, name, words):
    with pytest.raises(nfcodec.NfzError, match=words) as caught:
        nfcodec.open(server.url.replace("dem.nfz", name).replace("//", "//me:hunter2@"))
    assert "hunter2" not in str(caught.value)

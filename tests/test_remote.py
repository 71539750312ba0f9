"""Remote files, from a server on loopback."""

import email.utils
import io
import pickle
import time
import zipfile

import fsspec
import numpy as np
import pytest
import rasterio
import xarray
from rasterio.windows import Window
from serving import serving
from surgery import Parts
from terrain import ROTATED_POLE, read, terrain, write

import nfcodec
from nfcodec.reader.file import FIRST_READ


@pytest.fixture
def server(tiled, monkeypatch):
    monkeypatch.setattr("nfcodec.io.remote.FIRST_BACKOFF_SECONDS", 0.001)
    with serving({"dem.nfz": tiled[0].read_bytes()}) as server:
        server.url = f"{server.root}/dem.nfz"
        yield server


def test_one_point_takes_two_requests_and_one_tile(server, tiled):
    with nfcodec.open(server.url) as reader:
        assert reader.interpolate(*reader.xy(600, 600))[0, 0] == read(tiled[1])[600, 600]
    assert server.sent == [FIRST_READ, len(Parts.of(server.files["dem.nfz"]).chunks[4]) + 4]


def test_every_interface_reads_a_url(server, tiled, nfz):
    expected = read(tiled[1])
    with rasterio.open(server.url, opener=nfcodec.opener) as opened:
        assert np.array_equal(opened.read(1, window=Window(0, 0, 9, 9)), expected[:9, :9])
    assert len(server.sent) <= 3
    assert np.array_equal(xarray.open_dataset(server.url, engine="nfcodec").band_data[0, :9, :9], expected[:9, :9])
    assert nfz("decompress", server.url + "?token=1").status == 0
    assert np.array_equal(read("dem.decoded.tif"), expected)


def test_a_server_that_ignores_ranges_is_read_once(server, tiled):
    server.ranges = False
    assert np.array_equal(nfcodec.decode(server.url), read(tiled[1]))
    assert server.sent == [len(server.files["dem.nfz"])]


@pytest.mark.parametrize("quirk", [{"gzips": True}, {"longest": 3000}, {"validators": False}, {"drops": 2}])
def test_servers_with_quirks(server, tiled, quirk):
    vars(server).update(quirk)
    assert np.array_equal(nfcodec.decode(server.url), read(tiled[1]))


def test_a_connection_that_always_drops_is_reported(server):
    server.drops = 1000
    with pytest.raises(nfcodec.NfzError, match=r"cannot read http://127\.0\.0\.1"):
        nfcodec.decode(server.url)


def test_only_passing_failures_are_tried_again(server):
    server.failures = [(status, {}) for status in (408, 429, 500, 503)]
    assert nfcodec.info(server.url).width == 1100
    for status, requests in ((503, 5), (401, 1)):
        server.failures, server.paths = [(status, {})] * 9, []
        with pytest.raises(nfcodec.NfzError, match=f"HTTP status {status}"):
            nfcodec.info(server.url)
        assert len(server.paths) == requests


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, monkeypatch, as_date):
    waits = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": waits.append}))
    server.failures = [(429, {"Retry-After": email.utils.formatdate(time.time() + 30, usegmt=True) if as_date else 30})]
    assert nfcodec.info(server.url).width == 1100
    assert waits == [pytest.approx(30, abs=5)]


def test_a_stall_times_out(server, monkeypatch):
    monkeypatch.setattr("nfcodec.io.remote.STALL_SECONDS", 0.05)
    server.delay = 3
    with pytest.raises(nfcodec.NfzError, match="timed out"):
        nfcodec.info(server.url)


def test_a_proxy_is_used_unless_the_host_is_exempt(server, monkeypatch):
    with serving(server.files) as proxy:
        monkeypatch.setenv("http_proxy", proxy.root)
        for exempt in ("", "127.0.0.1"):
            monkeypatch.setenv("no_proxy", exempt)
            nfcodec.info(server.url)
    assert (proxy.paths, server.paths) == ([server.url], ["/dem.nfz"])


def test_a_signed_url_is_sent_as_it_is(server):
    query = "?Credential=a%2Fb%2fc&Sig=x%7Ey%3D%3D+z&list=[1]"
    server.files["my dem.nfz"] = server.files["dem.nfz"]
    nfcodec.info(server.url + query)
    nfcodec.info(f"{server.root}/my dem.nfz")
    assert server.paths == ["/dem.nfz" + query, "/my%20dem.nfz"]


def whole_series(url):
    with nfcodec.open(url) as reader:
        return reader.read(window=Window(3, 2, 1, 1))


def band_by_band(url):
    with nfcodec.open(url) as reader:
        return [reader.read(band)[2, 3] for band in reader.indexes]


def through_the_opener(url):
    with rasterio.open(url, opener=nfcodec.opener) as dataset:
        return dataset.read(window=Window(3, 2, 1, 1))


@pytest.mark.parametrize(
    ("series", "requests"),
    [
        (whole_series, 2),
        (lambda url: list(nfcodec.open(url).sample([(3.5, 2.5)])), 2),
        (lambda url: nfcodec.open(url).interpolate(3.5, 2.5), 2),
        (lambda url: xarray.open_dataset(url, engine="nfcodec").band_data[:, 2, 3].values, 2),
        (band_by_band, 12),
        (through_the_opener, 14),
    ],
)
def test_a_time_series_takes_few_requests(server, series, requests):
    cells = np.random.default_rng(0).integers(100, size=(400, 6, 8), dtype="int16")
    server.files["dem.nfz"] = nfcodec.encode(cells, effort=0)
    assert np.array_equal(np.ravel(series(server.url)), cells[:, 2, 3])
    assert len(server.sent) <= requests


def test_ranges_that_are_apart_are_fetched_together(server, tiled):
    server.delay = 0.3
    with nfcodec.open(server.url, threads=1) as reader:
        assert np.array_equal(reader.read(1, window=Window(0, 0, 9, 700)), read(tiled[1])[:, :9])
    assert (len(server.sent), server.most_active) == (3, 2)


def twins():
    """Two files whose headers and chunk lengths are the same."""
    files = [nfcodec.encode(np.array([[value] * 512 + [3 - value] * 512] * 512, "uint8"), effort=0) for value in (1, 2)]
    assert Parts.of(files[0]).header == Parts.of(files[1]).header and len(files[0]) == len(files[1])
    return files


@pytest.mark.parametrize("place", ["http", "memory", "local"])
def test_a_replaced_file_is_noticed(server, tmp_path, place):
    location = {"http": server.url, "memory": "memory://replaced.nfz", "local": tmp_path / "dem.nfz"}[place]

    def put(data):
        server.files["dem.nfz"] = data
        fsspec.filesystem("memory").pipe("replaced.nfz", data)
        time.sleep(0.02)  # File times move in ticks.
        (tmp_path / "dem.nfz").write_bytes(data)

    old, new = twins()
    put(old)
    with nfcodec.open(location) as reader:
        pickled = pickle.dumps(reader)
        put(old)
        server.etag = "from a mirror"
        assert reader.read(1, window=Window(0, 0, 1, 1)) == pickle.loads(pickled).read(1)[0, 0] == 1
        server.etag = None
        put(new)
        for use in (reader.read, lambda: pickle.loads(pickled)):
            with pytest.raises(nfcodec.NfzError, match="was replaced"):
                use()


def test_a_replaced_file_is_not_called_damaged_by_a_server_with_no_etag(server):
    server.validators = False
    with nfcodec.open(server.url) as reader:
        size = len(server.files["dem.nfz"])
        server.files["dem.nfz"] = nfcodec.encode(terrain(), effort=0).ljust(size, b"\0")
        with pytest.raises(nfcodec.NfzError, match="was replaced"):
            reader.read()


def test_chained_urls(server, tiled, nfz, tmp_path):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        file.write(tiled[0], "in/dem.nfz")
    server.files["all.zip"] = archive.getvalue()
    (tmp_path / "all.zip").write_bytes(archive.getvalue())
    for url in (
        f"zip://in/dem.nfz::{server.root}/all.zip?sig=a%2Fb",
        f"zip://in/dem.nfz::file://{tmp_path}/all.zip",
        *(f"{kind}cache::{server.url}" for kind in ("simple", "file", "block")),
    ):
        assert nfz("decompress", url, "--overwrite").status == 0
        assert np.array_equal(read("dem.decoded.tif"), read(tiled[1]))
        with rasterio.open(url, opener=nfcodec.opener) as dataset:
            assert dataset.shape == (700, 1100)
    assert "/all.zip?sig=a%2Fb" in server.paths


@pytest.mark.parametrize("query", ["", "?x=1", "?v=1.2&sig=a/b", "?name=a.txt"])
def test_the_opener_finds_a_remote_files_crs_and_no_false_sidecars(server, tmp_path, query):
    source = write(tmp_path / "pole.tif", terrain(), crs=ROTATED_POLE)
    nfcodec.compress(source, effort=0)
    server.files["dem.nfz"] = (tmp_path / "pole.nfz").read_bytes()
    with rasterio.open(server.url + query, opener=nfcodec.opener) as opened, rasterio.open(source) as original:
        assert (opened.crs, opened.overviews(1), opened.rpcs) == (original.crs, [], None)
        assert opened.mask_flag_enums == original.mask_flag_enums
    assert set(server.paths) == {"/dem.nfz" + query}


def test_a_cut_remote_file_is_an_error(server):
    server.files["dem.nfz"] = server.files["dem.nfz"][:-10]
    with pytest.raises(nfcodec.FormatError, match="cut short"):
        nfcodec.decode(server.url)


@pytest.mark.parametrize(("name", "words"), [("gone.nfz", "not found"), ("secret.nfz", "403")])
def test_errors_name_the_cause(server, name, words):
    with pytest.raises(nfcodec.NfzError, match=words):
        nfcodec.open(f"{server.root}/{name}")

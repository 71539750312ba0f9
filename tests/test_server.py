"""`nfz serve` and `nfz exec`, with rasterio's GDAL as the client."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import fuzz_server
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from serving import serving
from surgery import with_damaged_tile
from terrain import ROTATED_POLE, picture, read, terrain, write

import nfcodec

NFZ = [sys.executable, "-c", "from nfcodec.cli.main import main; main()"]
COPY = [sys.executable, "-c", "import sys, rasterio.shutil as s; s.copy(sys.argv[1].split('=')[-1], sys.argv[2])"]


@contextmanager
def served():
    """Gives what adds a file, and the process. rasterio keeps the GIL while it opens a URL."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*NFZ, "serve", "--json", "-"], text=True, **pipes) as process:

        def add(source):
            print(source, file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            return answer["path"] or answer["error"]

        yield add, process


@pytest.fixture(scope="module")
def add():
    with served() as (add, _):
        yield add


@pytest.fixture(scope="module")
def url(tiled):
    with nfcodec.serve(tiled[0]) as server:
        yield urlsplit(server.paths[str(tiled[0])].removeprefix("/vsicurl/"))


def request(url, path=None, method="GET", **headers):
    connection = http.client.HTTPConnection(url.netloc)
    connection.request(method, path or url.path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def test_gdal_sees_the_geotiff(add, tiled):
    path = add(tiled[0])
    assert re.fullmatch(r"/vsicurl/http://127\.0\.0\.1:\d+/\w{32}/\w+/tiled\.tif", path)
    with rasterio.open(path) as dataset, rasterio.open(tiled[1]) as source:
        assert dataset.meta == source.meta and np.array_equal(dataset.read(), source.read())


def test_overviews_masks_and_sidecars_are_served(add, tmp_path):
    cells = np.ma.MaskedArray(picture((200, 600)), False)
    cells[1, :, :64] = np.ma.masked
    (tmp_path / "é <a>.nfz").write_bytes(nfcodec.encode(cells, effort=0, overviews="yes"))
    with rasterio.open(add(tmp_path / "é <a>.nfz")) as dataset:
        assert dataset.overviews(1) == [2, 4, 8] and dataset.read(masked=True).tolist() == cells.tolist()
    source = write(tmp_path / "pole.tif", terrain(), crs=ROTATED_POLE)
    with rasterio.open(add(nfcodec.compress(source, effort=0).path)) as dataset, rasterio.open(source) as original:
        assert dataset.crs == original.crs and len(dataset.files) == 2


def test_a_replaced_file_gets_a_new_path(add, dem):
    first = add(nfcodec.compress(dem, effort=0, max_error=20).path)
    read(first)
    second = add(nfcodec.compress(dem, effort=0, overwrite=True).path)
    assert second != first and np.array_equal(read(second), read(dem))


def test_a_damaged_tile_fails_alone_and_is_named(tiled, tmp_path):
    (tmp_path / "bad.nfz").write_bytes(with_damaged_tile(tiled[0].read_bytes(), 1))
    with served() as (add, process):
        assert "cannot read" in add(tmp_path / "missing.nfz")
        with rasterio.open(add(tmp_path / "bad.nfz")) as dataset:
            for _ in range(2):
                with pytest.raises(rasterio.RasterioIOError):
                    dataset.read()
            assert np.array_equal(dataset.read(1, window=((0, 700), (0, 512))), read(tiled[1])[:, :512])
        errors = [line for line in process.communicate()[1].splitlines() if not line.startswith("Compiling")]
    assert process.returncode == 0 and len(errors) == 1 and re.search(r"bad\.nfz: tile.* is damaged", errors[0])


def test_a_remote_file_that_fails_is_an_error_and_then_recovers(add, tiled):
    with serving({"a.nfz": tiled[0].read_bytes()}) as remote:
        url = urlsplit(add(f"{remote.root}/a.nfz").removeprefix("/vsicurl/"))
        assert request(url, method="HEAD")[0] == 200
        remote.failures = [(403, {})]
        assert [request(url, Range="bytes=-9")[0] for _ in range(2)] == [500, 206]


def test_many_clients_get_the_same_bytes(url):
    whole = request(url)[1]
    starts = np.random.default_rng(0).integers(0, len(whole) - 70_000, 200).tolist()
    with ThreadPoolExecutor(50) as pool:
        answers = pool.map(lambda start: request(url, Range=f"bytes={start}-{start + 69_999}"), starts)
        assert list(answers) == [(206, whole[start : start + 70_000]) for start in starts]


def test_only_what_was_given_is_served_and_only_with_the_token(url):
    _, token, folder, name = url.path.split("/")
    refused = {"/": 403, f"/{token[:-1]}/{folder}/{name}": 403, f"/{token}/": 404, f"/{token}/{folder}/tiled.nfz": 404}
    refused[f"/{token}/{folder}/../../tiled.tif"] = 404
    assert {path: request(url, path) for path in refused} == {path: (status, b"") for path, status in refused.items()}
    hosts = ("localhost:1", "[::1]:80", "rebound.invalid", "127.0.0.1.invalid", "")
    assert [request(url, method="HEAD", Host=host)[0] for host in hosts] == [200, 200, 421, 421, 421]


@given(st.text("bytes=-,0123456789 ", max_size=30) | st.from_regex(r"bytes=[0-9]{0,25}-[0-9]{0,4}", fullmatch=True))
def test_any_range_gets_an_answer(url, header):
    assert request(url, method="HEAD", Range=header)[0] in (206, 416)


def test_mangled_requests_get_refusals_and_leave_the_server_as_it_was():
    assert {"206", "400", "403", "404", "416", "421"} <= set(fuzz_server.main(1500))


def test_folders_are_served_with_few_descriptors(tiled, tmp_path):
    data = nfcodec.encode(terrain((9, 9)), effort=0)
    (tmp_path / "deep").mkdir()
    for number in range(150):
        (tmp_path / "deep" / f"{number}.NFZ").write_bytes(data)
    before = len(list(Path("/dev/fd").iterdir()))
    with nfcodec.serve(tmp_path) as server:
        urls = [urlsplit(path.removeprefix("/vsicurl/")) for path in server.paths.values()]
        assert [request(url)[0] for url in urls] == [200] * 150
        assert len(list(Path("/dev/fd").iterdir())) < before + 100
    with pytest.raises(ConnectionError):
        request(urls[0])
    with (
        serving({"in/": b'<a href="a.nfz">', "in/a.nfz": data}) as remote,
        nfcodec.serve(f"{remote.root}/in/") as server,
    ):
        assert list(server.paths) == [f"{remote.root}/in/a.nfz"]


@pytest.mark.parametrize("arguments", [["missing.nfz"], ["."], ["-", "--token=a/b"], ["-", "--port=70000"]])
def test_serve_refuses_in_one_line(nfz, arguments):
    status, out, err = nfz("serve", *arguments)
    assert status in (1, 2) and not out and err.count("\n") == 1


@pytest.mark.parametrize("argument", ["a=b.nfz", "--input=a=b.nfz"])
def test_exec_runs_a_program_on_the_file_past_any_proxy(nfz, tiled, monkeypatch, argument):
    shutil.copy(tiled[0], "a=b.nfz")
    for name in ("http_proxy", "GDAL_HTTP_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert nfz("exec", "--", *COPY, argument, "out.tif") == (0, "", "")
    assert np.array_equal(read("out.tif"), read(tiled[1]))


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137), (["no-such-program"], 127), (["ls", "a.nfz"], 1)],
)
def test_exec_passes_on_the_status(nfz, command, status):
    assert nfz("exec", "--", *command).status == status


@pytest.mark.parametrize("earlier", [None, "<VRTDataset/>"])
def test_exec_leaves_no_vrt_over_its_server(nfz, tiled, earlier):
    if earlier:
        Path("out.vrt").write_text(earlier)
    status, _, err = nfz("exec", "--", *COPY, tiled[0], "out.vrt")
    assert status == 1 and "out.vrt was not kept" in err
    assert [path.read_text() for path in Path().iterdir()] == [earlier] * bool(earlier)
    assert nfz("exec", "--", *COPY, tiled[1], "plain.vrt", tiled[0]).status == 0 and os.path.exists("plain.vrt")

"""`nfcodec.open(path, "w")`, and outputs that are no paths."""

import io

import fsspec
import numpy as np
import pytest
import rasterio
from rasterio.windows import Window
from terrain import UTM, largest_error, picture, read

import nfcodec

PROFILE = {"width": 80, "height": 64, "count": 3, "dtype": "uint8", "effort": 0, **UTM}


def test_a_profile_is_taken_as_it_is_and_windows_in_any_order(tiled, tmp_path):
    with rasterio.open(tiled[1]) as source:
        windows = [window for _, window in source.block_windows()]
        with nfcodec.open(tmp_path / "a.nfz", "w", max_error=2, effort=0, **source.profile) as output:
            for at in np.random.default_rng(0).permutation(len(windows) - 1) + 1:
                output.write(source.read(window=windows[at]), window=windows[at])
            output.update_tags(survey="2020")
            assert not (tmp_path / "a.nfz").exists()
        reader = nfcodec.open(output.report.path)
        assert reader.meta == source.meta and reader.tags()["survey"] == "2020"
    expected = read(tiled[1])
    expected[windows[0].toslices()] = -32768
    assert largest_error(expected, reader.read(1)) == 2 and [path.name for path in tmp_path.iterdir()] == ["a.nfz"]


def test_with_no_nodata_unwritten_cells_are_masked(tmp_path):
    for name, window in (("whole.nfz", Window(0, 0, 80, 64)), ("part.nfz", Window(10, 0, 70, 64))):
        with nfcodec.open(tmp_path / name, "w", **PROFILE) as output:
            output.write(picture()[:, *window.toslices()], window=window)
    assert type(nfcodec.decode(tmp_path / "whole.nfz")) is np.ndarray
    expected = np.ma.MaskedArray(picture(), np.indices((3, 64, 80))[2] < 10)
    assert nfcodec.decode(tmp_path / "part.nfz").tolist() == expected.tolist()


def test_an_exception_leaves_nothing(tmp_path):
    with pytest.raises(nfcodec.NfzError, match="cannot write"), nfcodec.open(tmp_path / "a.nfz", "w", **PROFILE) as out:
        out.write(picture(), window=Window(70, 0, 80, 64))
    with pytest.raises(nfcodec.TargetError), nfcodec.open(tmp_path / "a.nfz", "w", size=9, **PROFILE) as out:
        out.write(picture())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("change", [{"max_eror": 1}, {"dtype": "text"}, {"width": 0}, {"nodata": 300}, {"crs": "no"}])
def test_a_wrong_profile_is_refused_at_once(tmp_path, change):
    with pytest.raises(nfcodec.NfzError):
        nfcodec.open(tmp_path / "a.nfz", "w", **PROFILE | change)
    assert not list(tmp_path.iterdir())


def test_file_objects_and_urls_get_the_same_bytes(dem, tmp_path):
    nfcodec.compress(dem, file := io.BytesIO(), effort=0)
    for url in (f"memory://{tmp_path}/a.nfz", (tmp_path / "a b.nfz").as_uri()):
        nfcodec.compress(dem, url, effort=0)
        with pytest.raises(nfcodec.NfzError, match="exists"):
            nfcodec.open(url, "w", **PROFILE)
    assert (
        file.getvalue() == (tmp_path / "a b.nfz").read_bytes() == fsspec.filesystem("memory").cat(f"{tmp_path}/a.nfz")
    )


def test_a_failed_upload_leaves_nothing(dem, tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            super().write(data[:9])
            raise OSError("no room")

    memory = fsspec.filesystem("memory")
    monkeypatch.setattr(
        type(memory), "put_file", lambda self, local, path: self.pipe(path, b"part") or Full().write(b"")
    )
    for output in (file := Full(), f"memory://{tmp_path}/a.nfz"):
        with pytest.raises(nfcodec.NfzError, match="no room"):
            nfcodec.compress(dem, output, effort=0)
    assert not file.getvalue() and not memory.find(str(tmp_path))

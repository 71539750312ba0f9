"""A series of many chains, through each interface, gives what its bands give one by one."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from make_conformance import steps
from surgery import with_damaged_tile
from terrain import write

import nfcodec
from nfcodec.encoder.multiscale.plane_encoder import PlaneEncoder
from nfcodec.reader.file import NfzFile

COUNT = 600
SCATTERED = [590, 3, 301, 3, 250, 2]  # From every chain, in no order. The third is all nodata.


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    source = write(tmp_path_factory.mktemp("series") / "series.tif", steps(COUNT), nodata=-9999)
    path = nfcodec.compress(source, effort=0, max_error=3).path
    with NfzFile(path) as file:
        assert file.layout.chunks == 3
    return path, source


@pytest.mark.parametrize("shape", [(6, 7), (40, 50), (6, 50)])
def test_resampling_keeps_the_bands_apart(series, shape):
    reader = nfcodec.open(series[0])
    singly = [reader.read(band, out_shape=shape) for band in SCATTERED]
    assert np.array_equal(reader.read(SCATTERED, out_shape=shape), singly)


def test_points_keep_the_bands_apart(series):
    reader = nfcodec.open(series[0])
    xs, ys = reader.xy([1, 10, 15], [1, 12, 20])
    expected = reader.read(SCATTERED, masked=True)[:, [1, 10, 15], [1, 12, 20]].filled(np.nan)
    found = np.ma.filled(reader.interpolate(xs, ys, indexes=SCATTERED), np.nan)
    assert found == pytest.approx(expected, nan_ok=True)


def test_the_opener_gives_every_band(series):
    cells = nfcodec.decode(series[0])
    with rasterio.open(series[0], opener=nfcodec.opener) as dataset:
        assert np.array_equal(dataset.read(SCATTERED), cells[np.array(SCATTERED) - 1])
        assert np.array_equal(dataset.read(), cells)


def test_a_damaged_chain_fails_only_its_own_bands_in_the_opener(series, tmp_path):
    (tmp_path / "damaged.nfz").write_bytes(with_damaged_tile(Path(series[0]).read_bytes(), 1))
    with rasterio.open(tmp_path / "damaged.nfz", opener=nfcodec.opener) as dataset:
        assert np.array_equal(dataset.read([*range(1, 201)]), nfcodec.decode(series[0])[:200])
        with pytest.raises(rasterio.RasterioIOError):
            dataset.read(201)


def test_compare_adds_up_the_bands_and_finds_the_worst(series, tmp_path):
    decoded = nfcodec.decode(series[0])
    cells = steps(COUNT)
    cells[457, 11, 13] = decoded[457, 11, 13] - 50
    result = nfcodec.compare(write(tmp_path / "edited.tif", cells, nodata=-9999), series[0])
    errors = (decoded.astype(float) - cells)[cells != -9999]
    assert result.worst == {"band": 458, "row": 11, "column": 13}
    assert (result.cells, result.mask_changes) == (len(errors), 0)
    assert (result.rmse, result.bias) == pytest.approx((np.sqrt(np.mean(errors**2)), errors.mean()))
    with pytest.raises(nfcodec.FormatError, match="band 458"):
        nfcodec.verify(series[0], tmp_path / "edited.tif")


def test_a_quick_look_tries_few_planes_of_a_series(monkeypatch):
    planes = []
    start = PlaneEncoder.__init__
    monkeypatch.setattr(PlaneEncoder, "__init__", lambda *arguments: planes.append(start(*arguments)))
    nfcodec.encode(steps(COUNT), effort=0, nodata=-9999, max_error=3)
    assert COUNT <= len(planes) < 1.2 * COUNT

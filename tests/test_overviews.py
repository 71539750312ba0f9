"""Stored overviews, and the reads that use them."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from serving import serving
from surgery import Parts, with_damaged_tile
from terrain import UTM, largest_error, picture, read, terrain, write

import nfcodec

SHAPE = (1031, 1203)


@pytest.fixture(scope="module")
def hills(tmp_path_factory):
    cells = terrain(SHAPE, "int16", smoothness=2.1)
    cells[300:420, 500:700] = -32768
    source = write(tmp_path_factory.mktemp("hills") / "hills.tif", cells, nodata=-32768)
    return Path(nfcodec.compress(source, effort=0, overviews="yes").path), source


@pytest.fixture
def low_threshold(monkeypatch):
    monkeypatch.setattr("nfcodec.encoder.job.MIN_CELLS", 10**6)


def reduced(factor):
    return tuple(-(-side // factor) for side in SHAPE)


def test_by_default_only_a_large_raster_has_overviews():
    ramp = np.add.outer(np.arange(4000), np.arange(4001)).astype("int16")
    noise = np.random.default_rng(0).integers(0, 9, ramp.shape, "int16")
    assert nfcodec.open(nfcodec.encode(ramp + noise, effort=0)).overviews(1) == [2, 4, 8]
    assert nfcodec.open(nfcodec.encode(ramp[:, :4000], effort=0)).overviews(1) == []


@pytest.mark.parametrize("target", [{}, {"max_error": 1}, {"max_error": 4}, {"rmse": 1}, {"size": 90_000}])
def test_overviews_are_area_means_within_their_share_and_their_bound(hills, tmp_path, low_threshold, target):
    report = nfcodec.compress(hills[1], tmp_path, effort=0, **target)
    assert 0 < report.overviews_bytes <= 0.05 * report.bytes
    assert report.bytes == Path(report.path).stat().st_size <= target.get("size", 2**30)
    means = nfcodec.open(hills[0], use_overviews=False).read(1, out_shape=reduced(8), masked=True)
    stored = nfcodec.open(report.path).read(1, out_shape=reduced(8), masked=True)
    assert np.array_equal(means.mask, stored.mask) and means.mask.any()
    assert np.abs(means - stored).max() <= report.overviews_max_error + 0.501


@pytest.mark.parametrize("factor", [1.5, 2, 3, 4, 6, 8, 11, 30])
@pytest.mark.parametrize("window", [None, ((101, 901), (203, 1100))])
def test_no_zoom_shifts_a_plane(tmp_path, factor, window):
    rows, columns = np.indices(SHAPE) + 0.5
    data = nfcodec.encode(rows + 2 * columns, effort=0, overviews="yes", max_error=0.001)
    shape = (round(800 / factor), round(897 / factor))
    quick, exact = (
        nfcodec.open(data, use_overviews=use).read(1, window=window, out_shape=shape) for use in (True, False)
    )
    errors = (quick - exact)[1:-1, 1:-1]
    assert abs(errors.mean()) < 0.05 and np.abs(errors).max() < 0.4 * factor


def test_a_class_band_keeps_its_commonest_class(tmp_path):
    classes = np.where(np.random.default_rng(0).random((640, 640)) < 0.2, 200, 10).astype("uint8")
    classes[:, 320:] = 210 - classes[:, 320:]
    source = write(tmp_path / "a.tif", classes, edit=lambda d: d.write_colormap(1, {10: (1, 2, 3), 200: (9, 9, 9)}))
    reader = nfcodec.open(nfcodec.compress(source, effort=0, overviews="yes").path)
    assert np.array_equal(reader.read(1, out_shape=(80, 80)), np.repeat([[10] * 40 + [200] * 40], 80, 0))
    assert set(np.unique(reader.read(1, out_shape=(160, 160)))) == {10, 200}


def test_a_preview_of_a_remote_file_fetches_only_the_overview(hills):
    data = hills[0].read_bytes()
    with serving({"a.nfz": data}) as server:
        nfcodec.open(f"{server.root}/a.nfz").read(out_shape=(60, 70))
    assert len(server.sent) == 2 and server.sent[1] < len(data) / 20


def test_decompress_is_exact_unless_told_otherwise(nfz, hills):
    Path("bad.nfz").write_bytes(with_damaged_tile(hills[0].read_bytes(), 4))
    for grid in (["--grid=60"], ["--grid=60", "--crs=EPSG:4326"]):
        assert nfz("decompress", "bad.nfz", *grid, "--overwrite").status == 1
        assert nfz("decompress", "bad.nfz", *grid, "--overwrite", "--use-overviews").status == 0
        assert nfz("decompress", hills[0], *grid, "--overwrite", "-o", "exact.tif").status == 0
        errors = read("bad.decoded.tif", masked=True) - read("exact.tif", masked=True)
        assert abs(errors.mean()) < 0.5 and errors.std() < 0.1 * read("exact.tif", masked=True).std()


def test_a_damaged_overview_is_found_and_named(nfz, hills):
    Path("bad.nfz").write_bytes(with_damaged_tile(hills[0].read_bytes(), 9))
    status, _, err = nfz("verify", "bad.nfz")
    assert status == 1 and "8x overview is damaged" in err
    assert np.array_equal(nfcodec.open("bad.nfz").read(1), read(hills[1]))


def test_overviews_are_added_and_removed_with_the_tiles_as_they_are(nfz, hills):
    nfz("compress", hills[1], "-o", "old.nfz", "--effort=0", "--max-error=2")
    assert nfz("compress", "old.nfz", "-o", "new.nfz", "--overviews", "yes").status == 0
    assert nfz("compress", "new.nfz", "-o", "again.nfz", "--overviews", "no").status == 0
    old, new, again = (Path(f"{name}.nfz").read_bytes() for name in ("old", "new", "again"))
    assert Parts.of(new).chunks == Parts.of(old).chunks and again == old
    assert nfcodec.open(new).overviews(1) == [2, 4, 8] and nfcodec.open(old).overviews(1) == []
    assert largest_error(read(hills[1]), nfcodec.decode(new)) <= 2


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_opener_has_the_readers_overviews(hills, level):
    with rasterio.open(hills[0], opener=nfcodec.opener, overview_level=level) as overview:
        cells = overview.read(1, masked=True)
        assert overview.shape == reduced(2 << level) and overview.bounds.left == UTM["transform"].c
    expected = nfcodec.open(hills[0]).read(1, out_shape=cells.shape, masked=True)
    assert np.array_equal(cells.mask, expected.mask) and np.abs(cells - expected).max() <= 0.5


@pytest.mark.parametrize("bands", [1, 3, 6])
@pytest.mark.parametrize("same_mask", [True, False])
def test_masks_pass_through_the_opener_at_every_level(tmp_path, bands, same_mask):
    cells = np.ma.MaskedArray(np.tile(picture((200, 600)), (2, 1, 1))[:bands], False)
    for band in range(bands):
        cells[band, :, : 64 if same_mask else 64 * (band + 1)] = np.ma.masked
    (tmp_path / "a.nfz").write_bytes(nfcodec.encode(cells, effort=0, overviews="yes"))
    with rasterio.open(tmp_path / "a.nfz", opener=nfcodec.opener) as dataset:
        assert dataset.read(masked=True).tolist() == cells.tolist()
        for factor in dataset.overviews(1):
            masks = dataset.read_masks(out_shape=(200 // factor, 600 // factor))
            assert np.array_equal(masks == 0, cells.mask[:, ::factor, ::factor])
        assert factor == 8


def test_a_4x_cell_is_valid_where_one_of_its_samples_is():
    cells = terrain((1024, 1024))
    cells[np.random.default_rng(0).random(cells.shape) < 0.3] = cells[200:300, 400:500] = np.nan
    reader = nfcodec.open(nfcodec.encode(cells, effort=0, max_error=1, nodata=np.nan, overviews="yes"))
    void = np.isnan(cells[::2, ::2]).reshape(256, 2, 256, 2).all(axis=(1, 3))
    assert np.array_equal(reader.read(1, out_shape=(256, 256), masked=True).mask, void)

"""`nfcodec.open`, held against rasterio on the source."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from rasterio.enums import Resampling
from rasterio.windows import Window
from terrain import read

import nfcodec
from nfcodec.reader.file_tiles import FileTiles


@pytest.fixture
def decoded_tiles(monkeypatch):
    tiles, decode = [], FileTiles.decode
    monkeypatch.setattr(FileTiles, "decode", lambda self, tile, *rest: tiles.append(tile) or decode(self, tile, *rest))
    return tiles


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"indexes": 1, "masked": True},
        {"indexes": [1, 1], "window": Window(500, 480, 70, 60), "masked": True},
        {"window": ((10, 20), (1090, 1200))},
        {"window": Window(-5, -7, 30, 30)},
        {"window": Window(2000, 0, 30, 30)},
        {"window": Window(1089.5, 0, 20, 10), "masked": True},
        {"window": Window(10.2, 20.2, 30.1, 8.1)},
        {"window": Window(-5, 690, 30, 30), "boundless": True},
        {"window": Window(-5, 690, 30, 30), "boundless": True, "masked": True},
        {"window": Window(-5, 690, 30, 30), "boundless": True, "fill_value": 9},
        {"window": Window(0, 0, 30, 20), "out_shape": (1, 60, 90), "resampling": Resampling.nearest},
        {"window": Window(490, 490, 30, 20), "out_dtype": "float32"},
    ],
)
def test_read_gives_what_rasterio_gives(tiled, options):
    with nfcodec.open(tiled[0]) as reader, rasterio.open(tiled[1]) as source:
        found, expected = reader.read(**options), source.read(**options)
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    assert np.array_equal(np.ma.getmaskarray(found), np.ma.getmaskarray(expected))
    assert np.array_equal(np.ma.filled(found), np.ma.filled(expected))


def test_the_rest_of_rasterios_interface(tiled, tmp_path):
    window, points = Window(500, 480, 70, 60), [(500015, 5099985), (505200, 5094990), (0, 0)]
    with nfcodec.open(tiled[0]) as reader, rasterio.open(tiled[1]) as source:
        assert reader.meta == source.meta and reader.res == source.res
        assert reader.window_transform(window) == source.window_transform(window)
        assert reader.index(*points[1]) == source.index(*points[1]) and reader.xy(3, 4) == source.xy(3, 4)
        assert np.array_equal(reader.read_masks(1, window=window), source.read_masks(1, window=window))
        assert np.array_equal(reader.dataset_mask(), source.dataset_mask())
        for masked in (False, True):
            assert [v.tolist() for v in reader.sample(points, masked=masked)] == [
                v.tolist() for v in source.sample(points, masked=masked)
            ]
        with rasterio.open(tmp_path / "copy.tif", "w", **reader.profile) as copy:
            for _, block in reader.block_windows(1):
                copy.write(reader.read(window=block), window=block)
    assert np.array_equal(read(tmp_path / "copy.tif"), read(tiled[1]))


def test_only_the_needed_tiles_are_decoded_and_only_once(tiled, decoded_tiles):
    with nfcodec.open(tiled[0]) as reader:
        reader.interpolate(506000, 5094000)
        reader.read(window=Window(600, 600, 10, 10))[:] = 0
        assert decoded_tiles == [4]
        assert np.array_equal(reader.read(1), read(tiled[1]))
    assert sorted(decoded_tiles) == [*range(6)]


def test_the_cache_keeps_to_its_limit(tiled, decoded_tiles):
    with nfcodec.open(tiled[0], cache_bytes=600_000) as reader:
        for column in (0, 600, 0, 0):
            reader.read(window=Window(column, 0, 1, 1))
    assert decoded_tiles == [0, 1, 0]


def test_threads_share_a_reader(tiled):
    expected, corners = read(tiled[1]), np.random.default_rng(0).integers(600, size=(40, 2))
    with nfcodec.open(tiled[0], cache_bytes=1) as reader, ThreadPoolExecutor(6) as pool:
        parts = pool.map(lambda corner: reader.read(1, window=Window(*corner[::-1], 90, 90)), corners)
        assert all(
            np.array_equal(part, expected[top : top + 90, left : left + 90])
            for part, (top, left) in zip(parts, corners, strict=True)
        )


@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes(), lambda path: io.BytesIO(path.read_bytes())])
def test_every_kind_of_source_opens_and_pickles(tiled, form):
    with nfcodec.open(form(tiled[0])) as reader:
        pickled = pickle.dumps(reader)
    assert np.array_equal(pickle.loads(pickled).read(1), read(tiled[1]))


def test_a_file_object_is_left_open(tiled):
    with tiled[0].open("rb") as file:
        nfcodec.open(file).close()
        assert not file.closed


@pytest.mark.parametrize(
    "misuse",
    [
        lambda reader: reader.read(2),
        lambda reader: reader.read(0),
        lambda reader: reader.interpolate(1, 2, indexes=[]),
        lambda reader: list(reader.sample([1, 2])),
        lambda reader: reader.read(out_shape=(0, 5)),
        lambda reader: reader.read(out_shape=(10**6, 10**6)),
        lambda reader: reader.read(window="abc"),
        lambda reader: reader.read(window=Window(0, 0, 1e12, 1e12), boundless=True),
        lambda reader: reader.read(out_shape=(5, 5), resampling="magic"),
        lambda reader: reader.read(out_dtype="text"),
        lambda reader: reader.interpolate([1, 2], [1, 2, 3]),
        lambda reader: reader.interpolate(1, 2, crs="EPSG:0"),
        lambda reader: (reader.close(), reader.read()),
    ],
)
def test_misuse_is_an_nfz_error(tiled, misuse):
    with nfcodec.open(tiled[0]) as reader, pytest.raises(nfcodec.NfzError):
        misuse(reader)

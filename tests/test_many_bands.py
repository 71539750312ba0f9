"""A series of many chains, through each interface, gives what its bands give one by one."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from make_conformance import steps
from surgery import with_damaged_tile
from terrain import UTM, terrain, write

import nfcodec
from nfcodec.encoder.multiscale.plane_encoder import PlaneEncoder
from nfcodec.gdal.virtual.cursor import TiffCursor
from nfcodec.gdal.virtual.presentation import virtual_tiff
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles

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


def test_a_quick_look_tries_few_planes_of_a_steady_series(monkeypatch):
    planes = []
    start = PlaneEncoder.__init__
    monkeypatch.setattr(PlaneEncoder, "__init__", lambda *arguments: planes.append(start(*arguments)))
    nfcodec.encode(steps(COUNT), effort=0, nodata=-9999, max_error=3)
    assert COUNT <= len(planes) < 1.2 * COUNT


@pytest.mark.parametrize("factor", [0, 0.01, np.nan])
def test_a_series_that_starts_quietly_is_judged_whole(monkeypatch, factor):
    cells = np.array([terrain((30, 40), seed=seed % 5) for seed in range(70)])
    cells[:24] *= factor
    quick = nfcodec.encode(cells, effort=0, rmse=5)
    monkeypatch.setattr("nfcodec.encoder.multiscale.sample_analysis.MAX_STEADY_RATIO", 0)
    assert quick == nfcodec.encode(cells, effort=0, rmse=5)


@pytest.fixture
def decoded_chunks(monkeypatch):
    chunks = []
    decode = FileTiles.decode
    monkeypatch.setattr(
        FileTiles, "decode", lambda tiles, chunk, *rest: chunks.append(chunk) or decode(tiles, chunk, *rest)
    )
    return chunks


def test_the_opener_decodes_only_the_chain_of_a_few_bands(series, decoded_chunks):
    with rasterio.open(series[0], opener=nfcodec.opener) as dataset:
        dataset.read([1, 2, 3])
    assert decoded_chunks == [0]


@pytest.mark.parametrize("count", [6, 30])
def test_the_opener_decodes_no_chunk_twice_or_in_vain(tmp_path, monkeypatch, decoded_chunks, count):
    cells = terrain((1100, 600), "int16") + np.arange(count, dtype="int16")[:, None, None]
    (path := tmp_path / "a.nfz").write_bytes(nfcodec.encode(cells, effort=0, **UTM))
    monkeypatch.setattr("nfcodec.gdal.virtual.opener.CACHE_BYTES", cells.nbytes // 2)
    decoded_chunks.clear()
    with rasterio.open(path, opener=nfcodec.opener) as dataset:
        assert np.array_equal(dataset.read(window=((0, 9), (0, 9))), cells[:, :9, :9])
        assert {nfcodec.open(path).file.layout.locate(chunk)[0] for chunk in decoded_chunks} == {0}
        assert np.array_equal(dataset.read(), cells)
    assert len(decoded_chunks) < 2 * len(set(decoded_chunks))


def test_a_block_that_failed_ahead_of_time_is_made_again(series, monkeypatch):
    tiff = virtual_tiff(nfcodec.open(series[0]).tiles)
    cursor = TiffCursor(tiff, threads=2, reads_ahead=True, on_damage=pytest.fail)
    expected = dict(tiff.make([0, 1, 2], threads=1))
    assert cursor.read([tiff.slot(0)]) == [expected[0]]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tiff, "make", lambda blocks, threads: [1 / 0 for _ in blocks])
        cursor.read([tiff.slot(1)])
    assert cursor.read([tiff.slot(1)]) + cursor.read([tiff.slot(2)]) == [expected[1], expected[2]]
    cursor.close()


@pytest.mark.parametrize("shape", [(20, 30), (300, 700)])
def test_no_band_of_a_long_chain_leaves_its_own_range(tmp_path, shape):
    cells = np.float32((terrain(shape) > 500) * np.arange(1, 25)[:, None, None] + np.arange(24)[:, None, None])
    data = nfcodec.encode(cells, effort=0, **UTM)
    reader = nfcodec.open(data)
    assert np.ptp(reader.read(3, out_shape=(shape[0] * 2 + 1, shape[1] * 2 + 1))) == 3
    for options in ({"grid": shape[0] * 2 + 1}, {"crs": "EPSG:4326"}):
        nfcodec.decompress(data, tmp_path / "a.tif", band=3, overwrite=True, **options)
        with rasterio.open(tmp_path / "a.tif") as dataset:
            found = dataset.read(masked=True)
        assert (found.min(), found.max()) == (2, 5)


@pytest.mark.parametrize("resampling", ["cubic", "bilinear", "average"])
def test_a_warped_band_has_the_same_holes_alone_and_among_others(tmp_path, resampling):
    cells = np.array([terrain(seed=seed) for seed in range(3)])
    cells[0, 20:40, 30:70] = cells[:, 60:70, 10:30] = -9999
    data = nfcodec.encode(cells, effort=0, nodata=-9999, **UTM)
    masks = []
    for bands in ([1], [1, 2, 3]):
        nfcodec.decompress(data, tmp_path / "a.tif", band=bands, crs="EPSG:3035", resampling=resampling, overwrite=True)
        with rasterio.open(tmp_path / "a.tif") as dataset:
            masks.append(dataset.read_masks(1))
    assert np.array_equal(*masks) and not masks[0].all()


def hourly(path, west, count=3, change=lambda array: array):
    coordinates = {
        "time": ("time", np.arange(count), {"units": "hours since 2020-01-01"}),
        "lat": ("lat", 40.0 - np.arange(8), {"units": "degrees_north"}),
        "lon": ("lon", west + np.arange(10.0), {"units": "degrees_east"}),
    }
    array = xarray.DataArray(steps(count, (8, 10)), coordinates, list(coordinates), "t")
    change(array.assign_coords(height=2)).to_netcdf(path)
    return path


@pytest.mark.parametrize("count", [1, 3, 300])
def test_a_mosaic_keeps_its_tiles_times_and_levels_as_tags(tmp_path, count):
    tiles = [hourly(tmp_path / f"{west}.nc", west, count) for west in (0, 10)]
    whole = nfcodec.compress(tiles, tmp_path / "whole.nfz", mosaic=True, effort=0).path
    for source in (whole, [nfcodec.compress(tile, effort=0).path for tile in tiles]):
        reader = nfcodec.open(source)
        assert (reader.tags(count)["NETCDF_DIM_time"], reader.tags()["NETCDF_SCALAR_height"]) == (str(count - 1), "2")


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda array: array.assign_coords(time=array.time.copy(data=array.time + 4)), "time or level"),
        (lambda array: array.assign_coords(time=array.time.assign_attrs(calendar="360_day")), "time or level"),
        (lambda array: array.assign_coords(height=10), "time or level"),
        (lambda array: array.rename("dew_point"), "variable"),
    ],
)
def test_tiles_that_mean_other_things_make_no_mosaic(tmp_path, count, change, cause):
    tiles = [hourly(tmp_path / "west.nc", 0, count), hourly(tmp_path / "east.nc", 10, count, change)]
    with pytest.raises(nfcodec.NfzError, match=f"another {cause}"):
        nfcodec.open([nfcodec.compress(tile, effort=0).path for tile in tiles])
    with pytest.raises(nfcodec.NfzError, match=f"another {cause}"):
        nfcodec.compress(tiles, tmp_path / "mixed.nfz", mosaic=True, effort=0)


def test_tiles_with_bands_in_another_order_make_no_mosaic(tmp_path):
    def tile(left, names):
        transform = UTM["transform"] @ Affine.translation(left, 0)
        path = tmp_path / f"{names[0]}{left}.tif"
        return write(path, steps(2), transform=transform, edit=lambda dataset: setattr(dataset, "descriptions", names))

    first = tile(0, ("red", "nir"))
    with pytest.raises(nfcodec.NfzError, match="another order of bands"):
        nfcodec.compress([first, tile(22, ("nir", "red"))], tmp_path / "a.nfz", mosaic=True, effort=0)
    assert nfcodec.compress([first, tile(22, ("B4", "B8"))], tmp_path / "a.nfz", mosaic=True, effort=0).width == 44


def test_some_steps_do_not_go_to_a_netcdf_without_their_times(tmp_path):
    path = nfcodec.compress(hourly(tmp_path / "a.nc", 0), effort=0).path
    with pytest.raises(nfcodec.OptionError, match="would lose its times"):
        nfcodec.decompress(path, tmp_path / "b.nc", band=2)


@pytest.mark.parametrize("driver", ["GTiff", "COG"])
def test_exporting_a_masked_scene_prints_nothing(tmp_path, capfd, driver):
    cells = np.ma.masked_equal(np.repeat(steps(3, (600, 600), "int16")[:1], 5, axis=0), -9999)
    nfcodec.decompress(nfcodec.encode(cells, effort=0, **UTM), tmp_path / "a.tif", driver=driver, threads=2)
    assert capfd.readouterr() == ("", "")

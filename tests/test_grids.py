"""Any resolution, any window and any point."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer
from rasterio.warp import transform
from rasterio.windows import Window
from terrain import UTM, globe, read, terrain, write

import nfcodec


def plane(rows, columns):
    return 100 + 3 * rows - 2 * columns


def centres(count, extent):
    return (np.arange(count) + 0.5) * extent / count


def packed(tmp_path, cells, **profile):
    return nfcodec.compress(write(tmp_path / "source.tif", cells, **profile), effort=0).path


@pytest.fixture
def ramp(tmp_path):
    return packed(tmp_path, plane(centres(60, 60)[:, None], centres(90, 90)))


@pytest.mark.parametrize("shape", [(180, 270), (61, 97), (20, 30), (30, 200), (1, 1), (60, 45)])
def test_a_plane_stays_in_place_up_to_its_edges(ramp, shape):
    expected = plane(centres(shape[0], 60)[:, None], centres(shape[1], 90))
    cells = nfcodec.decode(ramp)
    assert nfcodec.decode(ramp, shape) == pytest.approx(expected.clip(cells.min(), cells.max()), abs=1e-9)


def test_finer_grids_are_cubic():
    rows = centres(40, 40)[:, None] + np.zeros(30)
    finer = nfcodec.decode(nfcodec.encode(rows**2, effort=0), (120, 30))
    assert finer[6:-6, 0] == pytest.approx(centres(120, 40)[6:-6] ** 2)


def test_coarser_grids_are_means_of_the_valid_cells(tiled):
    source = read(tiled[1], masked=True)
    with nfcodec.open(tiled[0]) as reader:
        coarse = reader.read(1, out_shape=(35, 55), masked=True)
    expected = source.reshape(35, 20, 55, 20).swapaxes(1, 2).reshape(35, 55, -1).mean(axis=2)
    assert coarse.dtype == "float32" and expected.mask.any()
    assert np.array_equal(coarse.mask, expected.mask)
    assert coarse.compressed() == pytest.approx(expected.compressed())
    assert (coarse.data[coarse.mask] == -32768).all()


@pytest.mark.parametrize("factor", [3, 1 / 3, 1.37])
@pytest.mark.parametrize("cliff", [0, 900])
def test_nodata_never_enters_a_value(tmp_path, factor, cliff):
    cells = np.full((90, 90), 1000, "float32")
    cells[:, 45:] += cliff
    cells[terrain((90, 90), smoothness=1) < 430] = cells[30:50, 30:50] = -9999
    values = read(nfcodec.decompress(packed(tmp_path, cells, nodata=-9999), grid=round(90 * factor)).output["path"])
    assert (((values >= 1000) & (values <= 1000 + cliff)) | (values == -9999)).all()
    assert 0 < (values == -9999).mean() < 0.4


@pytest.mark.parametrize("factor", [2, 0.5, 0.3, 1.7])
def test_windows_stitch_into_one_full_read(tiled, factor):
    with nfcodec.open(tiled[0]) as reader:
        whole = reader.read(1, out_shape=(round(700 * factor), round(1100 * factor)))
        spans = [(0, 510), (510, 700)], [(0, 300), (300, 520), (520, 1100)]
        shapes = [[round((stop - start) * factor) for start, stop in own] for own in spans]
        parts = [
            [
                reader.read(1, window=(rows, columns), out_shape=(height, width))
                for columns, width in zip(spans[1], shapes[1], strict=True)
            ]
            for rows, height in zip(spans[0], shapes[0], strict=True)
        ]
    assert np.array_equal(np.block(parts), whole)


@pytest.mark.parametrize("repeat", [0, 1])
@pytest.mark.parametrize("crs", ["EPSG:4326", None])
def test_a_global_raster_has_no_seam(tmp_path, repeat, crs):
    cells, place = globe(36, 72, repeat)
    with nfcodec.open(packed(tmp_path, cells, **place | {"crs": crs})) as reader:
        longitudes = np.array([-180, -179, 179, 179.9, 200, -500])
        values = reader.interpolate(longitudes, 2.5)[0]
    truth = 1000 * np.cos(np.radians(2.5)) * np.sin(2 * np.radians(longitudes) + 1) + 500 * np.sin(np.radians(5))
    assert values.tolist() == pytest.approx(truth, abs=0.2)


def test_grid_counts_rows_and_keeps_the_bounds(tmp_path):
    cells, place = globe(45, 90)
    with rasterio.open(nfcodec.decompress(packed(tmp_path, cells, **place), grid=360).output["path"]) as output:
        assert (output.shape, tuple(output.bounds)) == ((360, 720), (-180, -90, 180, 90))
        assert (output.profile["tiled"], output.profile["compress"]) == (True, "deflate")
        assert np.abs(output.read(1) - globe(360, 720)[0].clip(cells.min(), cells.max()))[12:-12].max() < 0.5


def test_bounds_may_cross_the_antimeridian(tmp_path):
    cells, place = globe(36, 72)
    output = nfcodec.decompress(packed(tmp_path, cells, **place), bounds=(170, -90, 200, 90)).output["path"]
    assert np.array_equal(read(output), np.hstack([cells[:, -2:], cells[:, :4]]))


@pytest.mark.parametrize(
    ("options", "shape", "bounds"),
    [
        ({"grid": "45x20"}, (20, 45), (0, -600, 900, 0)),
        ({"grid": (45, 20)}, (20, 45), (0, -600, 900, 0)),
        ({"res": 5}, (120, 180), (0, -600, 900, 0)),
        ({"bounds": (100, -400, 300, -100)}, (30, 20), (100, -400, 300, -100)),
        ({"bounds": (104, -9000, 296, -104)}, (50, 20), (100, -600, 300, -100)),
        ({"bounds": (104, -404, 304, -104), "res": 4}, (75, 50), (104, -404, 304, -104)),
    ],
)
def test_grid_options(ramp, options, shape, bounds):
    corner = np.tile(UTM["transform"] @ (0, 0), 2)
    if "bounds" in options:
        options = options | {"bounds": tuple(corner + options["bounds"])}
    with rasterio.open(nfcodec.decompress(ramp, **options).output["path"]) as output:
        assert output.shape == shape
        assert output.bounds == pytest.approx(corner + bounds, abs=1e-6)
        columns, rows = ~UTM["transform"] @ output.xy(7, 9)
        assert output.read(1)[7, 9] == pytest.approx(plane(rows, columns))


def test_dtype_follows_the_grid(tiled, tmp_path):
    for options, dtype in (
        ({}, "int16"),
        ({"grid": 70}, "float32"),
        ({"grid": 70, "dtype": "Int16"}, "int16"),
        ({"dtype": "float64"}, "float64"),
    ):
        cells = read(
            nfcodec.decompress(tiled[0], tmp_path / "out.tif", overwrite=True, **options).output["path"], masked=True
        )
        assert cells.dtype == dtype and cells.mask.any() and cells.min() > 0


@pytest.mark.parametrize("how", ["crs", "like", "coarse"])
def test_reprojection_puts_values_in_their_places(ramp, tmp_path, how):
    like = write(
        tmp_path / "like.tif",
        np.zeros((50, 70)),
        crs="EPSG:4326",
        transform=Affine(2e-4, 0, 14.999, 0, -1.3e-4, 46.054),
    )
    options = {"crs": {"crs": "EPSG:3035"}, "like": {"like": like}, "coarse": {"crs": "EPSG:3035", "grid": 20}}[how]
    with rasterio.open(nfcodec.decompress(ramp, **options).output["path"]) as output:
        assert output.crs.to_epsg() == (4326 if how == "like" else 3035)
        values = output.read(1, masked=True).ravel()
        xs, ys = output.transform @ (np.indices(output.shape)[::-1].reshape(2, -1) + 0.5)
        columns, rows = ~UTM["transform"] @ np.array(transform(output.crs, UTM["crs"], xs, ys))
    margin = np.minimum(np.minimum(rows, 60 - rows), np.minimum(columns, 90 - columns))
    assert values.mask[margin < -3].all() and (margin > 4).sum() > 200
    assert values[margin > 4].tolist() == pytest.approx(plane(rows, columns)[margin > 4], abs=0.6)


def test_like_on_the_same_grid_is_exact(tiled, tmp_path):
    assert np.array_equal(
        read(nfcodec.decompress(tiled[0], tmp_path / "out.tif", like=tiled[1]).output["path"]), read(tiled[1])
    )


def test_a_grid_past_the_edge_is_masked_there(tmp_path):
    path = packed(tmp_path, terrain((20, 20), "uint8", base=100, relief=20))
    for dtype in ("uint8", None):
        output = nfcodec.decompress(
            path, bounds=(499900, 5099800, 500200, 5100000), res=10, dtype=dtype, overwrite=True
        ).output["path"]
        assert np.array_equal(read(output, masked=True).mask, np.broadcast_to(np.arange(30) < 10, (20, 30)))


def test_interpolate_agrees_with_cells_and_with_grids(tiled):
    source = read(tiled[1], masked=True)
    with nfcodec.open(tiled[0]) as reader:
        rows, columns = np.random.default_rng(0).integers((700, 1100), size=(20000, 2)).T
        at_centres = reader.interpolate(*reader.transform @ (columns + 0.5, rows + 0.5))
        assert at_centres.dtype == "float64" and at_centres.mask.any()
        assert at_centres[0].tolist() == source[rows, columns].tolist()
        finer = reader.read(1, window=Window(480, 480, 100, 60), out_shape=(180, 300), masked=True, out_dtype="float64")
        columns, rows = np.meshgrid(480 + centres(300, 100), 480 + centres(180, 60))
        points = reader.interpolate(*reader.transform @ (columns, rows))[0]
        assert np.array_equal(points.mask, finer.mask.ravel())
        assert points.compressed() == pytest.approx(finer.compressed())


def test_points_outside_are_masked_and_other_crss_work(ramp):
    with nfcodec.open(ramp) as reader:
        assert reader.interpolate([499999, 500901, np.nan, np.inf], 5099900).mask.all()
        (lon,), (lat,) = transform(UTM["crs"], "EPSG:4326", [500333], [5099777])
        values = reader.interpolate([lon, lon, 105, np.nan], [lat, 95, 0, 1], crs="EPSG:4326")
        assert values.tolist() == [[pytest.approx(plane(22.3, 33.3)), None, None, None]]
        assert reader.interpolate([], []).shape == (1, 0)


def test_a_profile_resamples():
    data = nfcodec.encode(centres(50, 50), effort=0)
    assert nfcodec.decode(data, 10) == pytest.approx(centres(10, 50))


@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize(
    "options",
    [
        {"crs": "ESRI:54008", "grid": 120},
        {"crs": "EPSG:8857", "grid": 80},
        {"crs": "ESRI:54009"},
        {"crs": "EPSG:3857"},
        {"crs": "EPSG:3031", "bounds": (-3e6, -3e6, 3e6, 3e6), "grid": 90},
        {"crs": "EPSG:3031"},
        {"crs": "EPSG:32614", "bounds": (3e5, 3e6, 7e5, 4e6), "res": 20000},
    ],
)
def test_a_global_raster_reprojects(tmp_path, west, options):
    cells, place = globe(180, 360)
    path = packed(
        tmp_path, np.roll(cells, -180 - west, axis=1), crs="EPSG:4326", transform=Affine(1, 0, west, 0, -1, 90)
    )
    with rasterio.open(nfcodec.decompress(path, **options).output["path"]) as output:
        values, points = (
            output.read(1, masked=True).ravel(),
            output.transform @ (np.indices(output.shape)[::-1].reshape(2, -1) + 0.5),
        )
        to_globe = Transformer.from_crs(output.crs, place["crs"], always_xy=True)
    lon, lat = to_globe.transform(*points)
    on_globe = np.abs(to_globe.transform(lon, lat, direction="INVERSE")[0] - points[0]) < 1000
    lon, lat = np.radians([lon[on_globe], lat[on_globe]])
    errors = np.abs(values[on_globe] - (1000 * np.cos(lat) * np.sin(2 * lon + 1) + 500 * np.sin(2 * lat)))
    assert errors.count() > 0.97 * on_globe.sum() > 500 and errors.max() < 90 and errors.mean() < 3
    assert values[~on_globe].count() < 0.01 * values.size


def test_a_region_past_180_degrees_reprojects(tmp_path):
    path = packed(tmp_path, terrain(), crs="EPSG:4326", transform=Affine(0.01, 0, 260, 0, -0.01, 40))
    assert read(nfcodec.decompress(path, crs="EPSG:32614").output["path"], masked=True).count() > 0.9 * 96 * 128


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"crs": "EPSG:5703"}, "geographic or projected"),
        ({"crs": "EPSG:4326+5703"}, "heights are not converted"),
        ({"crs": "EPSG:4326", "bounds": (0, 0, 1, 1), "grid": 9}, "no valid cell"),
        ({"co": {"COMPRESS": "foo"}}, "foo"),
        ({"co": {"compres": "lzw"}}, "COMPRES"),
        ({"co": {"width": 3}}, "creation options"),
        ({"co": ["a=b"]}, "creation options"),
        ({"like": 5}, "path or an open raster"),
    ],
)
def test_grids_and_options_that_make_no_sense_are_refused(ramp, tmp_path, options, words):
    with pytest.raises(nfcodec.OptionError, match=words):
        nfcodec.decompress(ramp, tmp_path / "out.tif", **options)
    assert not (tmp_path / "out.tif").exists()


def test_like_takes_a_nfz_and_must_overlap(ramp, tiled, tmp_path):
    assert nfcodec.decompress(tiled[0], tmp_path / "out.tif", like=ramp).output["width"] == 90
    with pytest.raises(nfcodec.OptionError, match="lies outside"):
        nfcodec.decompress(ramp, like=write(tmp_path / "far.tif", terrain(), transform=Affine(1, 0, 5, 0, -1, 5)))

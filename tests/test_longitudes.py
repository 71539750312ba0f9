"""A longitude is the same place a turn further on."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer
from terrain import read, terrain, write

import nfcodec

DEM = terrain((40, 60))


def packed(tmp_path, cells, crs, left, top, cell):
    source = write(tmp_path / "source.tif", cells, crs=crs, transform=Affine(cell, 0, left, 0, -cell, top))
    return nfcodec.compress(source, effort=0).path


@pytest.mark.parametrize(("crs", "turn"), [("EPSG:4326", 360), ("EPSG:4807", 400)])
@pytest.mark.parametrize(("left", "turns"), [(230, -1), (-130, 1), (170, -1)])
@pytest.mark.parametrize("cell", [1, 0.7])
def test_a_region_answers_a_turn_further_on(tmp_path, crs, turn, left, turns, cell):
    path, shift = packed(tmp_path, DEM, crs, left, 55, cell), turns * turn
    with nfcodec.open(path) as reader:
        x, y = reader.xy(14, 29)
        assert reader.interpolate([x, x + shift, x + turn / 2], y).tolist() == [[DEM[14, 29]] * 2 + [None]]
        assert next(reader.sample([(x + shift, y)])) == DEM[14, 29]
        bounds = np.add(reader.window_bounds(((5, 20), (10, 40))), [shift, 0, shift, 0])
    with rasterio.open(nfcodec.decompress(path, bounds=tuple(bounds)).output["path"]) as output:
        assert np.array_equal(output.read(1), DEM[5:20, 10:40]) and output.bounds == pytest.approx(bounds)
    like = nfcodec.decompress(path, tmp_path / "like.tif", like=tmp_path / "source.decoded.tif")
    assert np.array_equal(read(like.output["path"]), DEM[5:20, 10:40])


def test_bounds_may_take_both_ends_of_a_raster(tmp_path):
    path = packed(tmp_path, DEM[:20, :35], "EPSG:4326", 0, 90, 10)
    cells = read(nfcodec.decompress(path, bounds=(-40, -10, 30, 90)).output["path"], masked=True)
    assert cells.tolist() == [[*row[32:35], None, *row[:3]] for row in DEM[:10].tolist()]


@pytest.mark.parametrize("source_crs", ["EPSG:4230", "+proj=longlat +ellps=intl +towgs84=-87,-98,-121", "EPSG:4326"])
@pytest.mark.parametrize(("left", "crs"), [(356, "EPSG:32630"), (-364, "EPSG:32630"), (179.97, "EPSG:32660")])
def test_reprojection_past_180_keeps_the_datum(tmp_path, source_crs, left, crs):
    rows, columns = np.indices((200, 200)) + 0.5
    path = packed(tmp_path, np.array([rows, columns]), source_crs, left, 40.5, 0.0003)
    with rasterio.open(nfcodec.decompress(path, crs=crs).output["path"]) as output:
        found = output.read(masked=True)
        xs, ys = output.transform @ (np.indices(output.shape)[::-1] + 0.5)
    longitudes, latitudes = Transformer.from_crs(crs, source_crs, always_xy=True).transform(xs, ys)
    expected = np.array([40.5 - latitudes, (longitudes - left) % 360]) / 0.0003
    assert found[0].count() > 30_000 and np.ma.median(abs(found - expected)) < 0.02


@pytest.mark.parametrize(("crs", "cell"), [("EPSG:4326", 0.012), ("EPSG:3857", 1650), ("ESRI:54009", 1400)])
def test_a_tile_across_180_keeps_its_resolution(tmp_path, crs, cell):
    path = packed(tmp_path, np.indices((200, 200))[1] + 0.5, "EPSG:32660", 6e5, 6e6, 1000)
    with rasterio.open(nfcodec.decompress(path, crs=crs).output["path"]) as output:
        found = output.read(1, masked=True)
        assert output.res[0] == pytest.approx(cell, rel=0.6) and found.count() > 14_000
        assert found.min() < 2 and found.max() > 198 and (crs == "ESRI:54009" or output.width < 400)


def test_a_mercator_raster_past_180_is_whole(tmp_path):
    path = packed(tmp_path, DEM, "EPSG:3857", 20037508 - 30_000, 40_000, 1000)
    with nfcodec.open(path) as reader:
        assert reader.interpolate([179.9, 180.1, -179.9, -179], 0.1, crs="EPSG:4326").mask.tolist() == [[0, 0, 0, 1]]
    assert read(nfcodec.decompress(path, crs="EPSG:4326").output["path"], masked=True).count() > 0.95 * DEM.size

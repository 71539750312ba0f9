"""rasterio's opener, and xarray."""

import pickle

import numpy as np
import pytest
import rasterio
import rasterio.mask
import rasterio.merge
import rioxarray  # noqa: F401  # Adds .rio.
import xarray
from affine import Affine
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window
from rio_tiler.io import Reader as TileReader
from surgery import with_damaged_tile
from terrain import picture, read, terrain, write

import nfcodec

TRIANGLE = {
    "type": "Polygon",
    "coordinates": [[(504000, 5094000), (507000, 5094500), (505000, 5097000), (504000, 5094000)]],
}


def warped(dataset):
    with WarpedVRT(dataset, crs="EPSG:4326") as vrt:
        return vrt.read()


def web_tile(dataset):
    with TileReader(None, dataset=dataset) as tiles:
        return tiles.tile(*tiles.tms.tile(15.06, 46.01, 12)).array.filled()


@pytest.mark.parametrize(
    "use",
    [
        lambda dataset: dataset.read(),
        lambda dataset: dataset.read(out_shape=(70, 110)),
        lambda dataset: rasterio.mask.mask(dataset, [TRIANGLE], crop=True)[0],
        lambda dataset: rasterio.merge.merge([dataset], bounds=(504000, 5094000, 512000, 5096000))[0],
        warped,
        web_tile,
    ],
)
def test_the_opener_works_like_the_geotiff(tiled, use):
    with rasterio.open(tiled[0], opener=nfcodec.opener) as opened, rasterio.open(tiled[1]) as source:
        expected = use(source)
        assert expected.std() > 0 and np.array_equal(use(opened), expected)


@pytest.mark.parametrize("direct", ["NO", "YES"])
def test_a_damaged_tile_is_an_error_through_the_opener(tiled, tmp_path, direct):
    (bad := tmp_path / "bad.nfz").write_bytes(with_damaged_tile(tiled[0].read_bytes(), 1))
    with rasterio.Env(GTIFF_DIRECT_IO=direct), rasterio.open(bad, opener=nfcodec.opener) as opened:
        assert np.array_equal(opened.read(1, window=Window(0, 0, 512, 700)), read(tiled[1])[:, :512])
        with pytest.raises(rasterio.RasterioIOError):
            opened.read(1, window=Window(600, 0, 5, 5))


@pytest.mark.parametrize("name", ["missing.nfz", "text.nfz"])
def test_the_opener_refuses_what_is_no_nfz(tmp_path, name):
    (tmp_path / "text.nfz").write_text("text")
    with pytest.raises((rasterio.RasterioIOError, nfcodec.NfzError)):
        rasterio.open(tmp_path / name, opener=nfcodec.opener)


def scaled(dataset):
    dataset.scales, dataset.offsets, dataset.units, dataset.descriptions = [0.5], [100], ["m"], ["height"]


@pytest.mark.parametrize("mask_and_scale", [True, False])
@pytest.mark.parametrize(
    ("cells", "profile"),
    [
        (terrain(dtype="int16").clip(450, None), {"nodata": 450}),
        (terrain(dtype="int16").clip(450, None), {"nodata": 450, "edit": scaled}),
        (terrain(), {"transform": Affine(8, 3, 1000, 2, -9, 2000)}),
        (terrain(), {"crs": None}),
        (picture(), {"nodata": 128}),
    ],
)
def test_xarray_sees_what_rioxarray_sees(tmp_path, cells, profile, mask_and_scale):
    source = write(tmp_path / "source.tif", cells, **profile)
    found = xarray.open_dataset(nfcodec.compress(source, effort=0).path, mask_and_scale=mask_and_scale).band_data
    expected = xarray.open_dataset(source, engine="rasterio", mask_and_scale=mask_and_scale).band_data
    assert found.dims == expected.dims and np.array_equal(found, expected, equal_nan=True)
    assert (found.rio.crs, found.rio.transform()) == (expected.rio.crs, expected.rio.transform())
    if "transform" not in profile:
        assert np.allclose(found.x, expected.x) and np.allclose(found.y, expected.y)
    found.rio.to_raster(tmp_path / "again.tif")
    assert read(tmp_path / "again.tif", masked=True).tolist() == read(source, masked=True).tolist()


def test_xarray_is_lazy_with_outer_indexing_and_tile_chunks(tiled, tmp_path):
    (bad := tmp_path / "bad.nfz").write_bytes(with_damaged_tile(tiled[0].read_bytes(), 1))
    expected, rows, columns = read(tiled[1]), [699, 3, 3], [1099, 0, 20]
    cells = xarray.open_dataset(bad).band_data
    assert np.array_equal(cells.isel(band=0, y=rows, x=columns), expected[np.ix_(rows, columns)])
    assert np.array_equal(cells[0, 600, ::-7], expected[600, ::-7]) and cells[0, :0].values.shape == (0, 1100)
    with xarray.open_dataset(tiled[0], chunks={}) as dataset:
        assert dataset.band_data.chunks == ((1,), (512, 188), (512, 512, 76))
        assert float(pickle.loads(pickle.dumps(dataset)).band_data.mean()) == pytest.approx(
            read(tiled[1], masked=True).mean()
        )

"""compare and sweep."""

import json

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import ndimage
from terrain import globe, picture, terrain, write

import nfcodec


def test_compare_matches_a_whole_array_calculation(tmp_path):
    cells = terrain((600, 700), "int16", base=40, relief=30)
    cells[500:520, 505:530] = -999
    source = write(tmp_path / "dem.tif", cells, nodata=-999)
    report = nfcodec.compress(source, max_error=3, effort=0)
    result = nfcodec.compare(source, report.path)
    before, after = (np.where(own == -999, np.nan, own) for own in (cells, nfcodec.decode(report.path)))
    errors, ring = after - before, np.arange(9).reshape(3, 3) != 4
    slopes = [np.degrees(np.arctan(np.hypot(*np.gradient(own, 10))))[1:-1, 1:-1] for own in (before, after)]
    pits = [
        (own < ndimage.minimum_filter(np.nan_to_num(own, nan=-1e9), footprint=ring))[1:-1, 1:-1]
        for own in (before, after)
    ]
    rmse = np.sqrt(np.nanmean(errors**2))
    assert (result.ratio, result.max_error, result.weighted_rmse, result.mask_changes) == (report.ratio, 3, None, 0)
    assert [result.rmse, result.mean_error, result.bias] == pytest.approx(
        [rmse, np.nanmean(abs(errors)), np.nanmean(errors)]
    )
    assert result.psnr == pytest.approx(20 * np.log10((np.nanmax(before) - np.nanmin(before)) / rmse))
    assert result.slope_rmse == pytest.approx(np.sqrt(np.nanmean((slopes[1] - slopes[0]) ** 2)))
    assert result.new_pits == (pits[1] & ~pits[0]).sum() > 0
    assert result.sea_level_changes == np.nansum(abs(np.sign(after) - np.sign(before)) > 0) > 0
    assert abs(errors[result.worst["row"], result.worst["column"]]) == 3


def test_a_globe_is_weighted_by_area_and_can_be_turned(nfz, tmp_path):
    cells, place = globe(45, 90)
    report = nfcodec.compress(write(tmp_path / "$x^$.tif", cells, **place), "globe.nfz", max_error=40, steps=5)
    result = json.loads(nfz("compare", "$x^$.tif", "globe.nfz", "--json", "--plot", "a.png").out)
    weights = np.cos(np.radians(88 - 4 * np.arange(45)))
    expected = np.sqrt(np.average(np.mean((nfcodec.decode("globe.nfz") - cells) ** 2, axis=1), weights=weights))
    assert [result["weighted_rmse"], report.weighted_rmse] == pytest.approx([expected] * 2, rel=1e-4)
    assert "wrote b.png" in nfz("compare", "$x^$.tif", "globe.nfz", "--plot", "b.png", "--view", 100).out
    changed = (imread("a.png") != imread("b.png")).any(axis=(1, 2))
    assert not changed[: len(changed) // 2].any() and changed[len(changed) * 2 // 3 :].mean() > 0.5


@pytest.mark.parametrize(
    "cells",
    [
        picture(),
        np.ones((1, 1)),
        np.full((5, 9), np.nan),
        terrain((1, 300)),
        terrain(base=0).clip(0, None),
        terrain(base=-900),
    ],
)
def test_odd_rasters_can_be_compared_and_drawn(tmp_path, cells, figures):
    source = write(tmp_path / "odd.tif", cells)
    result = nfcodec.compare(source, nfcodec.compress(source, max_error=2, effort=0).path, plot=tmp_path / "odd.png")
    assert result.max_error <= 2 and imread(tmp_path / "odd.png").shape[1] == 1500
    panels = {axes.get_label(): axes for axes in figures[0].axes}
    first_band = cells.reshape(-1, *cells.shape[-2:])[0]
    errors = nfcodec.decode(tmp_path / "odd.nfz").reshape(-1, *first_band.shape)[0] - first_band.astype(float)
    assert np.array_equal(panels["error"].images[0].get_array().filled(np.nan), errors, equal_nan=True)
    assert panels["histogram"].patches[0].get_data().values.sum() == np.isfinite(errors).sum()
    for name in ("original", "decoded"):
        relief = panels[name].images[0].get_array()
        assert np.array_equal(relief[..., 3] > 0, np.isfinite(errors))
        assert relief[..., 0].std() > 0.02 or not first_band.std() > 0
    json.dumps(result.to_dict(), allow_nan=False)


def test_compare_refuses_another_raster(dem, tiled):
    with pytest.raises(nfcodec.NfzError, match="1 x 120 x 160 int16, but"):
        nfcodec.compare(dem, tiled[0])


def test_sweep_gives_the_sizes_that_compress_gives(nfz, dem, figures):
    result = json.loads(nfz("sweep", dem, "--effort", 0, "--json", "--plot", "sweep.png").out)
    bounds, sizes = ([row[name] for row in result["rows"]] for name in ("max_error", "bytes"))
    assert not result["sampled"] and bounds[:3] == [0, 2, 5] and sizes[:6] == sorted(sizes[:6], reverse=True)
    assert sizes[2] == nfcodec.compress(dem, max_error=bounds[2], effort=0).bytes < result["rows"][2]["geotiff_bytes"]
    curves = [(line.get_ydata() * 1024).tolist() for line in figures[0].axes[0].lines]
    assert curves == [[row["geotiff_bytes"] for row in result["rows"]], sizes]


def test_sweep_samples_a_large_raster_and_says_so(nfz, tiled, monkeypatch):
    monkeypatch.setattr("nfcodec.analysis.sweep.SAMPLE_CELLS", 200_000)
    assert "sampled tiles" in nfz("sweep", tiled[1], "--effort", 0).out
    assert nfcodec.sweep(tiled[1], effort=0).rows[0].bytes == pytest.approx(tiled[0].stat().st_size, rel=0.05)

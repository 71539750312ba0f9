"""A sample must not decide what it did not see, nor one cell what becomes of its tile."""

import numpy as np
import pytest
from terrain import largest_error, terrain, write

import nfcodec

SURVEY = terrain((150, 150), relief=20).round(2)


def size(cells, **options):
    return len(nfcodec.encode(cells, effort=0, **options))


def in_emptiness(fill, corner=700):
    cells = np.full((3000, 3000), fill, "float32")
    cells[corner : corner + 150, corner : corner + 150] = SURVEY
    return cells


@pytest.mark.parametrize("corner", [0, 700, 2850])
def test_a_survey_in_an_empty_raster_costs_what_it_does_alone(corner):
    assert size(in_emptiness(-9999, corner), nodata=-9999, rmse=0.1) < 1.1 * size(SURVEY, rmse=0.1) + 600


@pytest.mark.parametrize("fill", [-9999, 0])
def test_sweep_finds_it_too(tmp_path, fill):
    source = write(tmp_path / "empty.tif", in_emptiness(fill), nodata=-9999)
    result = nfcodec.sweep(source, effort=0)
    assert result.sampled and len(result.rows) > 5
    for row in result.rows[0:4:3]:
        report = nfcodec.compress(source, max_error=row.max_error, effort=0, overwrite=True)
        assert (row.bytes, row.rmse) == pytest.approx((report.bytes, report.rmse), rel=0.1)


def test_a_field_finds_it_too(monkeypatch):
    monkeypatch.setattr("nfcodec.encoder.field.training_points.MAX_VALUES", 100)
    cells = np.full((700, 700), np.nan, "float32")
    cells[300:305, 300:305] = SURVEY[:5, :5]
    assert nfcodec.info(nfcodec.encode(cells, preset="relu", width=8, steps=5)).rmse < SURVEY[:5, :5].std() * 1.5


@pytest.mark.parametrize("options", [{}, {"max_error": 2}])
def test_terrain_among_patterns_gets_the_model(options):
    pattern = np.tile(np.random.default_rng(0).integers(0, 3000, (16, 16), "int16"), (192, 192))
    ground = terrain((512, 512), "int16")
    cells = pattern.copy()
    cells[:512, :512] = ground
    assert size(cells, **options) < 1.1 * (size(pattern) + size(ground, **options))


def test_the_samples_lattice_does_not_make_other_cells_lossless():
    cells = terrain((2048, 2048), relief=10).round()
    cells[:256, :256] = terrain((256, 256), relief=10)
    report = nfcodec.info(nfcodec.encode(cells, rmse=0.001, effort=0))
    assert 0.0009 < report.rmse <= 0.001


@pytest.mark.parametrize("options", [{"max_error": 0.1}, {"max_error": 0.03}, {"rmse": 0.05}])
@pytest.mark.parametrize(
    ("dtype", "peak"),
    [("float32", 1e6), ("float32", 1e8), ("float32", -1e12), ("float32", 1e30), ("float64", 1e18), ("int64", 1e18)],
)
def test_one_peak_costs_only_its_own_cells(dtype, peak, options):
    unit = 1000 if dtype == "int64" else 1
    options = {name: value * unit for name, value in options.items()}
    plain = (terrain((300, 600), relief=1, base=3) * unit).astype(dtype)
    cells = plain.copy()
    # On a tile's edge, with too many values to be taken for fills.
    cells[100:110, 507:517] = np.geomspace(peak / 1000, peak, 100).reshape(10, 10)
    data = nfcodec.encode(cells, effort=0, **options)
    assert largest_error(cells, nfcodec.decode(data)) <= options.get("max_error", 10 * unit)
    assert len(data) < 1.15 * size(plain, **options) + 2500


def test_sweep_finds_a_survey_on_terraces_and_behind_an_empty_band(tmp_path):
    cells = np.indices((2400, 2400), "float32")[0] // 200
    cells[700:850, 700:850] = SURVEY
    source = write(tmp_path / "terraces.tif", np.array([cells * 0, cells]))
    rows = nfcodec.sweep(source, effort=0).rows
    assert rows[1].bytes == pytest.approx(
        nfcodec.compress(source, max_error=rows[1].max_error, effort=0).bytes, rel=0.3
    )

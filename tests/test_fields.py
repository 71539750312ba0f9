"""Coordinate fields: the known results at small scale, targets, and evaluation anywhere."""

import numpy as np
import pytest
import rasterio
import torch
from terrain import globe, picture, terrain, write

import nfcodec
from nfcodec.encoder.field.design import FieldDesign
from nfcodec.format.network.description import Network
from nfcodec.reader.file_tiles import FileTiles

QUICK = {"steps": 200, "width": 32, "layers": 2, "threads": 1}


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def held_back_error(cells, **options):
    """Trained on every second cell, and measured on those between."""
    tripled = nfcodec.decode(nfcodec.encode(cells[(slice(1, None, 3),) * cells.ndim], **options), cells.shape)
    return rms(tripled - cells)


def between_error(profile, **options):
    """Trained on every second point of a profile, and measured on the others."""
    with nfcodec.open(nfcodec.encode(profile[::2], **options)) as reader:
        return rms(reader.interpolate(np.arange(1, len(profile) // 2), 0.5)[0] - profile[1:-1:2])


@pytest.mark.parametrize("preset", ["siren", "fourier", "relu", "tanh"])
@pytest.mark.parametrize("weights", ["float32", "int8"])
def test_each_preset_fits_and_reports_its_stored_weights_error(preset, weights):
    cells = terrain((48, 64), smoothness=2.8)
    data = nfcodec.encode(cells, preset=preset, weights=weights, **QUICK)
    errors, report = nfcodec.decode(data) - cells.astype(float), nfcodec.info(data)
    assert rms(errors) < 0.6 * cells.std()
    assert (report.rmse, report.max_error) == (pytest.approx(rms(errors), rel=1e-5), np.abs(errors).max())
    assert report.corrections_bytes < 20 and report.advice is None


@pytest.mark.parametrize(
    ("preset", "parameters"), [("siren", 78_081), ("fourier", 82_561), ("relu", 50_177), ("tanh", 25_021)]
)
def test_presets_on_a_globe_have_their_published_sizes_and_no_seam(tmp_path, preset, parameters):
    cells, place = globe(18, 36)
    report = nfcodec.compress(write(tmp_path / "globe.tif", cells, **place), preset=preset, steps=5)
    assert (report.parameters, report.coordinates, report.weights) == (parameters, "xyz", "float16")
    with nfcodec.open(report.path) as reader:
        west, east = reader.interpolate([-179.9999, 179.9999], 10)[0]
    assert west == pytest.approx(east, abs=0.1)


def test_sirens_initialization_matters_between_the_points(monkeypatch):
    profile = terrain((1, 400), smoothness=2.6)[0]
    options = {"preset": "siren", "omega": 30, "steps": 400, "width": 48, "threads": 1, "weights": "float32"}
    right, first_weights = between_error(profile, **options), FieldDesign.first_weights

    def plain_weights(design, rng):
        """A framework's default, U(-1, 1) / sqrt(inputs), under the same sin(30 (Wx + b))."""
        network = first_weights(design, rng)
        hidden = [
            (30 * rng.uniform(-1, 1, m.shape) / m.shape[1] ** 0.5).astype("float32") for m in network.matrices[:-1]
        ]
        return Network("sine", (*hidden, network.matrices[-1]), network.biases, network.skip)

    monkeypatch.setattr(FieldDesign, "first_weights", plain_weights)
    assert between_error(profile, **options) > 4 * right


def test_a_middling_sigma_is_best_on_held_back_pixels():
    cells = terrain((120, 120), smoothness=2.6)
    options = {"preset": "relu", "steps": 300, "width": 48, "layers": 2, "threads": 1}
    best = held_back_error(cells, sigma=1.5, **options)
    for other in ({"encoding": "none"}, {"encoding": "basic"}, {"sigma": 0.03}, {"sigma": 30}):
        assert held_back_error(cells, **options | other) > 1.2 * best


def test_a_bound_stops_training_as_soon_as_it_is_met():
    wave, steps = np.sin(np.linspace(0, 2 * np.pi, 360)), []
    data = nfcodec.encode(wave, preset="tanh", max_error=0.01, progress=lambda stage, *at: steps.append((stage, *at)))
    assert np.abs(nfcodec.decode(data) - wave).max() <= 0.01
    _, done, total = [step for step in steps if step[0].startswith("training: error")][-1]
    assert done < total


def test_an_rmse_target_is_met():
    cells = terrain((48, 64), "int16", smoothness=2.8)
    assert rms(nfcodec.decode(nfcodec.encode(cells, preset="siren", rmse=10, width=32)) - cells) <= 10


def test_a_missed_target_says_what_was_reached_and_writes_nothing(dem):
    with pytest.raises(nfcodec.TargetError, match=r"reached only a maximum error of \d+"):
        nfcodec.compress(dem, preset="relu", max_error=1, **QUICK)
    assert list(dem.parent.iterdir()) == [dem]


@pytest.mark.parametrize(("preset", "weights"), [("siren", "float16"), ("fourier", "int8"), ("relu", "float32")])
def test_a_size_chooses_the_width(preset, weights):
    assert 0.8 * 8000 < len(nfcodec.encode(terrain(), preset=preset, weights=weights, size=8000, steps=30)) <= 8000
    with pytest.raises(nfcodec.TargetError, match="takes about"):
        nfcodec.encode(terrain(), preset=preset, size=200)


@pytest.mark.parametrize(
    ("options", "flag"),
    [({"preset": "fourier", "sigma": 60}, "`sigma`"), ({"preset": "siren", "omega": 900}, "`omega`")],
)
def test_noise_between_cells_names_the_flag_to_lower(options, flag):
    report = nfcodec.info(nfcodec.encode(terrain((24, 24), smoothness=2.8), **QUICK | options))
    assert flag in report.advice and report.between_rmse > 2 * report.rmse


@pytest.mark.parametrize("preset", ["siren", "fourier"])
@pytest.mark.parametrize("shape", [(6, 8), (30, 40)])
def test_defaults_do_not_ripple_on_a_small_raster(preset, shape):
    cells = terrain(shape, smoothness=2.8)
    data, finer = nfcodec.encode(cells, preset=preset, steps=200), (4 * shape[0], 4 * shape[1])
    assert (
        rms(nfcodec.decode(data, finer) - nfcodec.decode(nfcodec.encode(cells, effort=0), finer)) < 0.06 * cells.std()
    )


def test_nodata_is_kept_and_no_valid_cell_becomes_it():
    cells = picture((48, 64)).clip(100, None) - 99
    cells[:, :10], cells[1, 20:30, 20:30] = 0, 0
    data = nfcodec.encode(cells, preset="siren", nodata=0, **QUICK)
    assert np.array_equal(nfcodec.decode(data) == 0, cells == 0)
    assert np.array_equal(nfcodec.decode(data, (96, 128)) == 0, (cells == 0).repeat(2, 1).repeat(2, 2))


def test_any_grid_is_the_network_itself_and_decodes_no_tile(tmp_path, monkeypatch):
    path = nfcodec.compress(write(tmp_path / "hills.tif", terrain((48, 63))), preset="siren", **QUICK).path
    native = nfcodec.decode(path)
    monkeypatch.delattr(FileTiles, "decode")
    assert nfcodec.decode(path, (144, 189))[1::3, 1::3] == pytest.approx(native)
    assert nfcodec.decode(path, (16, 21)) == pytest.approx(native[1::3, 1::3])
    with nfcodec.open(path) as reader, rasterio.open(tmp_path / "hills.tif") as source:
        assert reader.interpolate(*source.xy(7, 9))[0, 0] == pytest.approx(native[7, 9])


def test_a_seed_repeats_exactly():
    files = [nfcodec.encode(terrain((30, 30)), preset="fourier", steps=30, width=16, seed=seed) for seed in (1, 1, 2)]
    assert files[0] == files[1] != files[2]


def test_sensitivity_measures_and_draws_every_activation_and_format(dem, tmp_path, figures):
    rows = nfcodec.sensitivity(dem, steps=150, width=32, threads=1, plot=tmp_path / "chart.png")
    drift = {(row["activation"], row["weights"]): row["drift_mean"] for row in rows}
    assert len(drift) == 12
    errors, drifts = ([bar.get_height() for bar in axes.patches] for axes in figures[0].axes)
    assert sorted(errors) == sorted(row["rmse"] for row in rows) and sorted(drifts) == sorted(
        filter(None, drift.values())
    )
    assert all(
        0 == drift[name, "float32"] < drift[name, "float16"] < drift[name, "int8"]
        for name in ("relu", "gelu", "tanh", "sine")
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("options", [{"preset": "fourier", "weights": "int8"}, {"max_error": 1}])
def test_cuda_trains_as_well_as_the_cpu(options):
    cpu, cuda = (nfcodec.info(nfcodec.encode(terrain(), device=name, **QUICK | options)) for name in ("cpu", "cuda"))
    assert cuda.rmse < 1.1 * cpu.rmse and cuda.bytes < 1.1 * cpu.bytes

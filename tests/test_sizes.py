"""Targets are met, and each size lever does its job."""

from pathlib import Path

import numpy as np
import pytest
import zstandard
from terrain import largest_error, picture, read, terrain

import nfcodec

CELLS = terrain((400, 600))


def size(cells, **options):
    return len(nfcodec.encode(cells, **{"effort": 0} | options))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("budget", [6_000, 30_000, 90_000])
def test_size_lands_within_two_percent(dtype, budget):
    assert 0.98 * budget <= size(CELLS.astype(dtype), size=budget) <= budget


@pytest.mark.parametrize(
    ("target", "untrained", "trained"),
    [
        ({}, 65414, 63479),
        ({"max_error": 5}, 37706, 36027),
        ({"max_error": 100}, 10521, 9337),
        ({"max_error": 500}, 2416, 2241),
        ({"rmse": 10}, 24880, 23489),
        ({"rmse": 60}, 7095, 6585),
        ({"rmse": 150}, 2174, 1838),
        ({"rmse": 300}, 1097, 960),
    ],
)
def test_real_terrain_takes_no_more_bytes_than_it_did(target, untrained, trained):
    cells = read(Path(__file__).parents[1] / "examples" / "dem.tif")
    # Training differs between kinds of CPU, and so needs more slack.
    assert size(cells, **target) <= 1.005 * untrained + 10
    assert size(cells, effort=1, **target) <= 1.03 * trained + 30


def test_ratio_with_training():
    assert 40 <= nfcodec.info(nfcodec.encode(CELLS, ratio=40, steps=100)).ratio <= 40 / 0.98


@pytest.mark.parametrize(("dtype", "rmse"), [("float32", 0.01), ("float32", 10), ("int16", 0.3), ("int16", 4)])
@pytest.mark.parametrize("bound", [None, 4])
def test_rmse_lands_within_two_percent(dtype, rmse, bound):
    cells = CELLS.astype(dtype)
    data = nfcodec.encode(cells, rmse=rmse, max_error=bound and bound * rmse, effort=0)
    errors, report = nfcodec.decode(data) - cells.astype(float), nfcodec.info(data)
    assert 0.98 * rmse <= np.sqrt(np.mean(errors**2)) <= rmse
    assert report.rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    assert report.max_error == np.abs(errors).max() <= (bound or np.inf) * rmse


def test_a_tight_bound_overrules_a_loose_rmse():
    assert 0.4 < largest_error(CELLS, nfcodec.decode(nfcodec.encode(CELLS, rmse=5, max_error=0.5, effort=0))) <= 0.5


def test_a_generous_size_gives_a_lossless_file():
    assert nfcodec.info(nfcodec.encode(CELLS, size="5MB", effort=0)).lossless


def test_an_impossible_size_says_what_is_possible():
    with pytest.raises(nfcodec.TargetError, match=r"takes about (\d+)") as caught:
        size(CELLS, size=100)
    possible = int(caught.value.args[0].split("about ")[1].split()[0])
    assert size(CELLS, size=possible) <= possible


@pytest.mark.parametrize(
    "typed", ["30KB", "30 kb", "30k", "30KiB", " 0.029296875MB", "30720", 30720, 30720.0, "30720 bytes"]
)
def test_sizes_as_people_type_them(typed):
    assert 0.98 * 30720 <= size(CELLS[:200], size=typed) <= 30720


@pytest.mark.parametrize(
    "on_lattice",
    [
        lambda k: k / 100,
        lambda k: k.astype("float32") * np.float32(0.01),
        lambda k: k * 0.3048,
        lambda k: k / 4,
        lambda k: k * 1.0,
    ],
)
def test_floats_on_a_lattice_cost_what_their_integers_do(on_lattice):
    steps = terrain((200, 200), "int32", relief=300, base=5000)
    assert size(on_lattice(steps).astype("float32")) < 1.02 * size(steps)


def test_whole_numbers_in_floats_or_in_tens_get_the_integers_wide_bins():
    steps = terrain((200, 200), "int32", relief=300, base=5000)
    assert size(steps.astype("float32"), max_error=1) < 1.02 * size(steps, max_error=1)
    assert size(steps * 10) < 1.02 * size(steps)


def test_float32_values_in_float64_cost_no_more():
    assert size(CELLS.astype("float64")) < 1.01 * size(CELLS)


def test_later_bands_are_predicted_from_earlier_ones():
    bands = picture((200, 200))
    assert size(bands) < 0.75 * sum(size(band) for band in bands)


def test_classes_go_through_the_context_coder():
    classes = np.array([11, 90, 42, 21, 71], "uint8")[terrain((300, 300), "uint8", relief=1, base=2).clip(0, 4)]
    report = nfcodec.info(nfcodec.encode(classes, effort=0))
    assert report.weights_bytes == 0
    assert report.bytes < 0.7 * len(zstandard.compress(classes.tobytes(), 19))


@pytest.mark.parametrize("repeats", [1, 60])
def test_noise_and_patterns_take_what_they_do_with_zstandard(repeats):
    cells = np.tile(np.random.default_rng(0).integers(0, 2**16, (480 // repeats, 500), "uint16"), (repeats, 1))
    assert size(cells) < 1.05 * len(zstandard.compress(cells.tobytes(), 9)) + 200


def test_training_and_more_effort_give_smaller_files(monkeypatch):
    monkeypatch.setattr("nfcodec.encoder.multiscale.planner.TRAINING_STEPS", (0, 100, 400, 400))
    # Stripes, which the starting weights have never seen.
    cells = terrain((300, 300), relief=10) + 4 * (np.arange(300) % 2)
    sizes = [size(cells, max_error=0.2, effort=effort) for effort in range(3)]
    assert sizes[0] > sizes[1] > sizes[2]


def test_the_report_accounts_for_every_byte():
    data = nfcodec.encode(CELLS, max_error=1, effort=0)
    report = nfcodec.info(data)
    assert report.bytes == len(data) == report.header_bytes + report.weights_bytes + report.corrections_bytes
    assert report.ratio == CELLS.nbytes / len(data)
    float32, float16, int8 = report.rounding
    assert float32["weight_bytes"] > float16["weight_bytes"] > int8["weight_bytes"]
    assert float32["extra_bytes"] == 0 and abs(float16["extra_bytes"]) < abs(int8["extra_bytes"])


def test_bands_that_are_not_sampled_are_modelled_whatever_their_neighbours_are():
    cells = np.array([terrain((40, 50), seed=seed) for seed in range(40)])
    cells[:4] = 0
    assert (nfcodec.decode(nfcodec.encode(cells, max_error=5, effort=0)) != cells).any(axis=(1, 2))[4:].all()


def test_an_rmse_target_gains_from_training_in_any_unit(monkeypatch):
    monkeypatch.setattr("nfcodec.encoder.multiscale.planner.TRAINING_STEPS", (0, 300))
    cells = terrain((400, 400), smoothness=1.3) + 25 * (np.arange(400) % 2)
    for unit in (1e-4, 1e4):
        assert size(cells * unit, rmse=22 * unit, effort=1) < 0.97 * size(cells * unit, rmse=22 * unit)

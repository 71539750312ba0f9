"""Chains of planes, floats near a lattice, repeated cells, and spikes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from make_conformance import resampled, steps
from terrain import largest_error, terrain

import nfcodec
from nfcodec.analysis.terrain import spikes
from nfcodec.encoder.exact_planes import exact_plane
from spec import reference_decoder

CENTIMETRES = terrain((300, 400), "float64", relief=3, base=300, smoothness=2.3).round(2).astype("float32")


def size(cells, **options):
    data = nfcodec.encode(cells, effort=0, **options)
    assert options or nfcodec.decode(data).tobytes() == cells.tobytes()
    return len(data)


def test_a_plane_finds_the_one_a_period_before_it():
    months = np.array([terrain((60, 70), "int16", seed=month) for month in range(12)])
    years = np.tile(months, (5, 1, 1)) + np.arange(60, dtype="int16")[:, None, None]
    assert size(years) < 1.4 * size(months)


def test_a_small_grids_time_series_is_few_chunks_and_one_mask():
    cells = steps(600)
    reader = nfcodec.open(nfcodec.encode(cells, effort=0, nodata=-9999, max_error=20))
    assert reader.file.layout.chunks <= 4 and reader.file.size < 40 * 600
    assert largest_error(cells[457], reader.read(458)) <= 20


@settings(max_examples=25)
@given(
    count=st.sampled_from([2, 5, 30]),
    dtype=st.sampled_from(["int16", "int64", "float32", "float64"]),
    target=st.sampled_from([{}, {"max_error": 0.7}, {"max_error": 30}, {"max_error": 30, "rmse": 9}]),
    repeat=st.sampled_from([lambda cells: cells, resampled, lambda cells: cells.repeat(2, 1).repeat(3, 2)]),
)
def test_any_stack_keeps_its_bound_its_ranges_and_its_holes(count, dtype, target, repeat):
    cells = repeat(steps(count, dtype=dtype))
    data = nfcodec.encode(cells, effort=0, nodata=-9999, **target)
    decoded = nfcodec.decode(data)
    assert largest_error(cells, decoded) <= target.get("max_error", 0)
    assert np.array_equal(decoded == -9999, cells == -9999) and (decoded.max((1, 2)) <= cells.max((1, 2))).all()
    assert count > 5 or reference_decoder.decode(data).tobytes() == decoded.tobytes()


@pytest.mark.parametrize("repeat", [lambda cells: cells, resampled])
def test_a_walk_that_stops_early_gives_the_same_cells(repeat):
    data = nfcodec.encode(repeat(steps(4, (200, 300))), effort=0, nodata=-9999, max_error=2)
    reader = nfcodec.open(data)
    for grid in (1, 2):
        coarse = reader.tiles._provider(0, grid).decode(0)
        assert np.array_equal(coarse, nfcodec.decode(data)[:, :: 2**grid, :: 2**grid])


def edited(cells):
    rng = np.random.default_rng(0)
    return cells + np.float32((rng.random(cells.shape) < 0.01) * rng.normal(0, 0.2, cells.shape))


@pytest.mark.parametrize(
    "arithmetic",
    [
        lambda cells: cells + np.float32(47.13371),
        lambda cells: cells - np.float32(300.004),
        lambda cells: cells / np.float32(0.3048),
        lambda cells: np.rint(cells * 100.0) * np.float32(0.0137913) + np.float32(3.1),
        lambda cells: np.rint(cells.astype(float) * 100) * 0.0137913 + 3.1,
        lambda cells: cells.astype("float64"),
        edited,
        lambda cells: cells.repeat(4, 0).repeat(4, 1),
        lambda cells: cells[np.arange(500) * 3 // 5][:, np.arange(1000) * 2 // 5],
    ],
)
def test_arithmetic_and_repeats_cost_little(arithmetic):
    assert size(arithmetic(CENTIMETRES)) < 1.15 * size(CENTIMETRES)


def test_odd_cells_among_a_near_lattice_come_back():
    cells = np.rint(CENTIMETRES.astype(float) * 100) * 0.0137913 - 413
    cells[5, :7] = np.nan, -np.inf, -0.0, 5e-324, 1e-300, -1e-9, 1e300
    assert size(cells) < 1.2 * size(CENTIMETRES)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("extra", [{}, {"rmse": 40}])
def test_a_coarse_bound_makes_few_spikes(monkeypatch, dtype, extra):
    cells = terrain((300, 400), dtype, relief=300, smoothness=2.1)

    def count():
        decoded = nfcodec.decode(nfcodec.encode(cells, effort=0, max_error=80, **extra))
        assert largest_error(cells, decoded) <= 80
        return spikes(decoded.astype(float), 40).sum()

    pulled = count()
    monkeypatch.setattr("nfcodec.encoder.multiscale.quantizer_config.SPIKY_BITS", 0)
    assert pulled < count() / 2


def test_classes_pay_for_no_links():
    classes = (terrain((600, 600), smoothness=1.2) // 40 * 37 % 251).astype("uint8")
    assert size(classes) < 1.05 * exact_plane(classes).size + 300


def test_the_cost_of_rounding_is_estimated_from_other_cells_in_each_plane():
    report = nfcodec.info(nfcodec.encode(steps(300, (40, 40)), effort=0, nodata=-9999, max_error=0.2))
    assert all(abs(effect["extra_bytes"]) < 0.02 * report.bytes for effect in report.rounding) and report.rounding

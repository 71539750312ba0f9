"""Promises 1 and 2: lossless means every bit, and a bound is never exceeded."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from terrain import largest_error, picture, terrain

import nfcodec

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float32", "float64"]


@pytest.fixture(autouse=True, params=["shipped choice of method", "always the model"])
def method(request):
    if request.param == "always the model":
        request.getfixturevalue("always_model")


def round_trip(cells, **options):
    return nfcodec.decode(nfcodec.encode(cells, **{"effort": 0} | options))


def assert_same_bits(decoded, cells):
    assert (decoded.dtype, decoded.shape) == (cells.dtype, cells.shape)
    assert decoded.tobytes() == cells.tobytes()


def assert_within(decoded, cells, bound):
    finite = np.isfinite(cells)
    assert_same_bits(decoded[~finite], cells[~finite])
    if finite.any():
        assert largest_error(cells[finite], decoded[finite]) <= bound
        assert cells[finite].min() <= decoded[finite].min() and decoded[finite].max() <= cells[finite].max()


@st.composite
def rasters(draw):
    """Terrain at any scale, with arbitrary values scattered over it."""
    dtype = np.dtype(draw(st.sampled_from(INTEGERS + FLOATS * 4)))
    shape = (draw(st.integers(1, 3)), draw(st.integers(1, 50)), draw(st.integers(1, 70)))
    reach = draw(st.integers(-44, 36) if dtype.kind == "f" else st.integers(0, 2 * dtype.itemsize))
    relief, base = 10.0**reach, draw(st.sampled_from([0, 3, 30])) * 10.0**reach
    cells = np.array([terrain(shape[1:], "float64", seed, relief, base) for seed in range(shape[0])])
    cells = cells.round(2) if draw(st.booleans()) else cells
    cells = (cells if dtype.kind == "f" else cells.clip(np.iinfo(dtype).min / 2, np.iinfo(dtype).max / 2)).astype(dtype)
    for value in draw(st.lists(arrays.from_dtype(dtype), max_size=4)):
        top, left, side = (
            draw(st.integers(0, shape[1] - 1)),
            draw(st.integers(0, shape[2] - 1)),
            draw(st.sampled_from([1, 25])),
        )
        cells[draw(st.integers(0, shape[0] - 1)), top : top + side, left : left + side] = value
    return cells, relief


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch, request):
    """Lets the property tests' small rasters cross tile edges."""
    if getattr(request.function, "is_hypothesis_test", False):
        monkeypatch.setattr("nfcodec.encoder.layout.TILE_SIDE", 32)
        monkeypatch.setattr("nfcodec.encoder.layout.THIN", 0)


@settings(max_examples=250)
@given(rasters())
def test_any_raster_is_lossless(raster):
    assert_same_bits(round_trip(raster[0]), raster[0])


@settings(max_examples=400)
@given(rasters(), st.sampled_from([1e-30, 1e-8, 1e-3, 0.01, 0.1, 0.5, 3.0, 1e9]), st.booleans(), st.booleans())
def test_any_raster_keeps_its_bound_mask_and_nodata(raster, share, masked, has_nodata):
    cells, bound = raster[0], raster[1] * share
    nodata = cells.flat[cells.size // 2].item() if has_nodata else None
    hidden = (np.indices(cells.shape).sum(axis=0) % 7 == 0) & masked
    source = np.ma.MaskedArray(cells, hidden) if masked else cells
    data, exact = (nfcodec.encode(source, effort=0, nodata=nodata, max_error=error) for error in (bound, 0))
    assert_within(np.ma.getdata(nfcodec.decode(data)), cells, bound)
    with nfcodec.open(data) as lossy, nfcodec.open(exact) as lossless:
        assert np.array_equal(lossy.read_masks(), lossless.read_masks())
        assert not lossy.read_masks()[hidden].any()
        assert has_nodata or lossy.read_masks()[~hidden].all()


@settings(max_examples=60)
@given(rasters(), st.sampled_from([1e-9, 0.003, 0.1, 10.0]))
def test_any_raster_keeps_its_rmse(raster, share):
    cells, rmse = raster[0], raster[1] * share
    finite = np.isfinite(cells)
    errors = round_trip(cells, rmse=rmse)[finite].astype(np.longdouble) - cells[finite]
    assert np.sum(errors**2) <= np.longdouble(rmse) ** 2 * finite.sum()


@settings(max_examples=150)
@given(
    arrays.arrays(
        st.sampled_from([*INTEGERS, *FLOATS, "float16", "bool", "complex64"]), arrays.array_shapes(max_side=9)
    )
)
def test_arbitrary_values_are_lossless(cells):
    assert_same_bits(round_trip(cells), cells)


def spiked_noise():
    cells = np.random.default_rng(0).normal(size=(60, 60))
    cells[30, 30] = 1e30
    return cells


@pytest.mark.parametrize(
    ("cells", "bound"),
    [
        (terrain(base=4000, relief=20), 0.01),
        (terrain(dtype="float64", base=1e9, relief=0.01), 1e-6),
        (spiked_noise(), 1e-12),
        (spiked_noise().astype("float32"), 1e-12),
        (terrain(dtype="uint8", base=128, relief=200), 5),
        (terrain(dtype="int16", base=0, relief=40000), 5),
        (terrain(dtype="int64", relief=1e6) + np.int64(2**63 - 10**8), 5),
        (np.array([[2**64 - 1, 0, 5] * 20] * 9, "uint64"), 5),
        (np.array([[-1.7e308, 1.7e308, 0.5, 3e307] * 9] * 9), 1e300),
        (terrain(), 1e308),
        (terrain(dtype="int16"), 0.9),
    ],
)
def test_bounds_hold_at_the_limits_of_a_type(cells, bound):
    assert_within(round_trip(cells, max_error=bound), cells, bound)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (257, 255), (513, 514), (3, 40000)])
@pytest.mark.parametrize("bound", [0, 30])
def test_shapes(shape, bound):
    cells = terrain(shape, smoothness=2.3)
    assert_within(round_trip(cells, max_error=bound), cells, bound)


@pytest.mark.parametrize("nodata", [None, 7])
@pytest.mark.parametrize("options", [{}, {"max_error": 1}, {"rmse": 1}, {"size": 1000}])
def test_a_constant_raster_takes_a_few_bytes(nodata, options):
    cells = np.full((600, 600), 7, "int16")
    data = nfcodec.encode(cells, nodata=nodata, **options)
    assert_same_bits(nfcodec.decode(data), cells)
    assert len(data) < 250


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_floats_keep_their_bits(dtype):
    cells = terrain(dtype=dtype, base=0)
    tiny = np.finfo(dtype).smallest_subnormal
    cells[5, :6] = [-0.0, 0.0, tiny, -3 * tiny, np.inf, -np.inf]
    bits = cells.view(f"u{cells.itemsize}")
    bits[9, :50] = bits[5, 4] + np.arange(1, 51, dtype=bits.dtype)
    assert_same_bits(round_trip(cells), cells)
    assert_within(round_trip(cells, max_error=0.5), cells, 0.5)


def test_more_nan_payloads_than_zones():
    cells = terrain()
    cells.view("u4")[:4] = 0x7FC00000 + np.arange(4 * 128).reshape(4, 128)
    assert_within(round_trip(cells, max_error=1), cells, 1)


def test_bands_keep_their_own_holes():
    cells = np.array([terrain(seed=1), terrain(seed=2)])
    cells[0, 10:30, 10:30], cells[1, 20:50, 25:60] = np.nan, np.inf
    assert_within(round_trip(cells, max_error=0.5), cells, 0.5)


def test_a_complex_cell_moves_by_at_most_the_bound():
    cells = terrain() + 1j * terrain(seed=1)
    assert 0.3 < np.abs(round_trip(cells, max_error=0.5) - cells).max() <= 0.5


def test_many_bands():
    cells = np.array([terrain((40, 50), "int16", seed) for seed in range(45)])
    assert_within(round_trip(cells, max_error=2), cells, 2)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda cells: cells[:, ::-1, ::-1].copy()[:, ::-1, ::-1],
        lambda cells: cells.astype(">f4"),
        lambda cells: np.frombuffer(cells.tobytes(), cells.dtype).reshape(cells.shape),
    ],
)
@pytest.mark.parametrize("bound", [0, 1])
def test_memory_layout_does_not_matter(disguise, bound):
    cells = picture() + terrain((64, 80))
    disguised = disguise(cells.copy())
    assert nfcodec.encode(disguised, effort=0, max_error=bound) == nfcodec.encode(cells, effort=0, max_error=bound)
    assert np.array_equal(disguised, cells)


def test_a_masked_array_comes_back_masked():
    cells = np.ma.masked_less(terrain(), 450)
    cells.data[cells.mask] = 1e20
    decoded = round_trip(cells, max_error=1)
    assert np.array_equal(decoded.mask, cells.mask)
    assert_within(decoded.compressed(), cells.compressed(), 1)
    assert_same_bits(round_trip(cells).data, cells.data)


@pytest.mark.parametrize("weights", ["float32", "float16", "int8"])
@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", "sine"])
def test_every_architecture_round_trips(weights, activation):
    cells = terrain(dtype="int16")
    data = nfcodec.encode(cells, weights=weights, activation=activation, layers=1, width=6, steps=20)
    report = nfcodec.info(data)
    assert (report.weights, report.activation, report.layers[0][1:-1]) == (weights, activation, [6])
    assert_same_bits(nfcodec.decode(data), cells)

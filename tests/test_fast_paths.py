"""What is there for speed gives the same results, and is chosen where it should be."""

import numba
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from terrain import UTM, largest_error, terrain

import nfcodec
from nfcodec.format.entropy.rans import NO_CODE, SHIFT_UNIT
from nfcodec.format.entropy.rans_reading import OpenStream, read_indices
from nfcodec.format.entropy.rans_writing import write_stream
from nfcodec.format.entropy.tables import OFFSETS, SPREADS, TAILS, TOKENS, token_bounds
from nfcodec.format.multiscale.features import FAR_INPUTS, MIDDLE_INPUTS
from nfcodec.format.multiscale.heads import HEADS
from nfcodec.format.network.weights import unpack_network
from nfcodec.reader.file import NfzFile
from spec.reference_decoder.corrections import Corrections

ROW = 256


@pytest.fixture(scope="module")
def read_row():
    return numba.njit(lambda *arguments: read_indices(*arguments))


@given(st.integers(0, 2**32), st.sampled_from([2, 4, 32]), st.sampled_from([0, 3, 16, 30]), st.sampled_from([0, 0.02]))
def test_streams_read_back_in_vectors_singly_and_by_the_spec(read_row, seed, states, highest_shift, gaps):
    rng = np.random.default_rng(seed)
    spreads, tails, offsets = (rng.integers(*span, ROW) for span in ((20, SPREADS), (4, TAILS), (0, OFFSETS)))
    shifts = rng.integers(0, highest_shift + 1, ROW)
    codes = (((spreads * TAILS + tails) * OFFSETS + offsets) * TOKENS + shifts * SHIFT_UNIT).astype("int32")
    indices = np.rint(rng.standard_t(4, ROW) * 2.0 ** (spreads / 8 - 5.5 + shifts))
    coded = rng.random(ROW) >= gaps
    data = write_stream(codes[coded], indices[coded], states)
    reference = Corrections(data, version=2)
    choices = np.column_stack([spreads, tails, offsets, shifts])[coded].tolist()
    assert [reference.read_index(*choice) for choice in choices] == indices[coded].tolist()
    opened, found = OpenStream(data, (1, ROW)), np.zeros(ROW)
    read_row(opened.stream, np.where(coded, codes, NO_CODE).astype("int32"), found, ROW)
    opened.check_end()
    assert np.array_equal(found[coded], indices[coded])


def test_the_bounds_of_every_table_rise_so_that_counting_finds_a_token():
    bounds = token_bounds()[:-1].reshape(-1, TOKENS).astype(int)
    assert (bounds[:, 0] == 2**15 - 1).all() and (bounds[:, 1:] < 2**15 - 1).all()
    assert (np.diff(bounds[:, 1:]) >= 0).all()


def used_inputs(cells, **options):
    front = NfzFile(nfcodec.encode(cells, steps=60, **options)).front
    return set(unpack_network(front.networks[0], front.header.networks[0], HEADS).used_inputs.tolist())


def test_the_outer_neighbours_get_weights_only_where_they_pay():
    noise = np.random.default_rng(0).normal(0, 20, (300, 300))
    outer = {*MIDDLE_INPUTS, *FAR_INPUTS}
    assert outer <= used_inputs(gaussian_filter(noise, 2), max_error=1e-4)
    assert not outer & used_inputs(noise, max_error=2)
    assert outer <= used_inputs(noise, max_error=2, effort=2)


@pytest.mark.parametrize(
    ("options", "fixed"), [({}, True), ({"weights": "float16"}, False), ({"activation": "tanh"}, False)]
)
def test_only_int8_weights_with_relu_are_fixed_point(options, fixed):
    data = nfcodec.encode(terrain((90, 90)), max_error=1, steps=5, **options)
    assert [network.fixed_point for network in NfzFile(data).header.networks] == [fixed]


@pytest.mark.parametrize("options", [{}, {"max_error": 20}, {"rmse": 9}])
def test_a_narrow_raster_is_coded_as_its_transpose_and_reads_as_itself(options):
    cells = terrain((17_000, 12), "int16")
    cells[9000:9050, :5] = -1
    narrow, wide = (nfcodec.encode(one, nodata=-1, effort=0, **options) for one in (cells, cells.T))
    assert NfzFile(narrow).header.transposed and not NfzFile(wide).header.transposed
    assert len(narrow) == pytest.approx(len(wide), rel=0.02)
    decoded = nfcodec.decode(narrow)
    assert largest_error(cells, decoded) == nfcodec.info(narrow).max_error <= options.get("max_error", np.inf)
    assert np.array_equal(decoded == -1, cells == -1)
    assert np.array_equal(nfcodec.open(narrow).read(1, window=((16_380, 16_390), (3, 9))), decoded[16_380:16_390, 3:9])


def test_a_transposed_file_gives_coarse_views():
    cells = terrain((3000, 150), smoothness=2.5)
    reader = nfcodec.open(nfcodec.encode(cells, max_error=0.1, effort=0, overviews="yes"))
    for factor in (5, 10):
        means = cells.reshape(-1, factor, 150 // factor, factor).mean(axis=(1, 3))
        assert np.abs(reader.read(1, out_shape=means.shape) - means).mean() < 0.1 * cells.std()


def test_the_cog_of_a_narrow_raster_has_no_overview_thinner_than_a_cell(tmp_path):
    cells = terrain((20_000, 16), "int16")
    nfcodec.decompress(nfcodec.encode(cells, effort=0, **UTM), tmp_path / "a.tif", driver="COG")
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert dataset.overviews(1) == [2, 4, 8, 16] and np.array_equal(dataset.read(1), cells)


def test_read_only_cells_encode_like_others():
    cells = terrain((80, 90))
    frozen = np.frombuffer(b" " + cells.tobytes(), cells.dtype, offset=1).reshape(cells.shape)
    assert nfcodec.encode(frozen, max_error=1, effort=0) == nfcodec.encode(cells, max_error=1, effort=0)


def test_hundreds_of_bands_go_through_the_writer_and_an_export(tmp_path):
    cells = (terrain((6, 7), "int16") + np.arange(300, dtype="int16")[:, None, None]).astype("int16")
    with nfcodec.open(tmp_path / "a.nfz", "w", count=300, height=6, width=7, dtype="int16", effort=0, **UTM) as writer:
        assert writer.indexes == tuple(range(1, 301)) and 301 not in writer.indexes and writer.indexes.index(300) == 299
        writer.write(cells[1:], writer.indexes[1:])
        with pytest.raises(nfcodec.NfzError, match="out of range"):
            writer.write(cells[0], 301)
        writer.write(cells[0], 1)
    nfcodec.decompress(tmp_path / "a.nfz", tmp_path / "a.tif")
    assert np.array_equal(
        nfcodec.open(nfcodec.compress(tmp_path / "a.tif", tmp_path / "b.nfz", effort=0).path).read(), cells
    )

"""What a lossy file keeps beyond its bound: flat water, fills, sides of sea level, smooth slopes, no seams."""

import numpy as np
import pytest
from terrain import read, terrain, write

import nfcodec


def lossy(cells, bound, **options):
    return nfcodec.decode(nfcodec.encode(cells, max_error=bound, **{"effort": 0} | options))


@pytest.mark.parametrize("bound", [1, 10, 200])
@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_large_areas_of_one_value_are_exact(bound, dtype):
    cells = terrain((600, 700), dtype, base=300, relief=60).clip(1, None)
    sea = np.zeros(cells.shape, bool)
    # It reaches two cells into the next tile, and a long fjord runs on from there.
    sea[:, :514] = np.add.outer(np.arange(600), np.arange(514)) > 400
    sea[300:302, :690] = True
    lake = np.hypot(*(np.indices(cells.shape) - np.array([510, 620])[:, None, None])) < 12
    cells[sea], cells[lake] = 0, 310
    decoded = lossy(cells, bound)
    assert (decoded[sea] == 0).all() and (decoded[lake] == 310).all()
    assert (decoded != cells).any()


@pytest.mark.parametrize("fills", [[-32767], [32767], [-9999, -32767], [-32768, -32767]])
def test_scattered_cells_of_an_undeclared_fill_are_exact_and_cheap(fills):
    clean = terrain((200, 200), "int16")
    cells = clean.copy()
    for at, fill in enumerate(fills):
        cells[at::37, ::23] = fill
    data = nfcodec.encode(cells, max_error=5, effort=0)
    assert np.array_equal(nfcodec.decode(data)[cells != clean], cells[cells != clean])
    assert len(data) < 1.15 * len(nfcodec.encode(clean, max_error=5, effort=0))


@pytest.mark.parametrize("level", [0, 0.1])
@pytest.mark.parametrize("target", [{"max_error": 0.5}, {"rmse": 0.3}])
def test_cells_keep_their_side_of_sea_level(level, target):
    cells = terrain((200, 200), base=level, relief=0.4)
    cells[:60] = level + 0.05 + terrain((60, 200), base=0, relief=0.005)
    cells[100:103] = level
    decoded = nfcodec.decode(nfcodec.encode(cells, sea_level=level, effort=0, **target))
    assert np.array_equal(np.sign(decoded - np.float32(level)), np.sign(cells - np.float32(level)))
    assert (decoded != cells).mean() > 0.5


@pytest.mark.parametrize(
    ("dtype", "nodata", "relief", "bound"),
    [("int16", 0, 2, 2), ("float32", -9999, 0.02, 0.05), ("float64", -9999, 0.9, 2)],
)
@pytest.mark.parametrize("grid", [None, 50, 400])
def test_valid_cells_stay_clear_of_nodata(tmp_path, dtype, nodata, relief, bound, grid):
    source = write(tmp_path / "near.tif", terrain((200, 200), dtype, base=nodata, relief=relief), nodata=nodata)
    report = nfcodec.compress(source, max_error=bound, effort=0)
    decoded = read(nfcodec.decompress(report.path, grid=grid).output["path"], masked=True)
    mask = read(source, masked=True).mask
    expected = {None: mask, 50: mask.reshape(50, 4, 50, 4).all(axis=(1, 3)), 400: mask.repeat(2, 0).repeat(2, 1)}[grid]
    assert not report.lossless and 0 < mask.mean() < 0.5
    assert np.array_equal(np.ma.getmaskarray(decoded), expected)


@pytest.mark.parametrize("effort", [0, 1])
def test_a_gentle_plane_has_no_terraces(effort):
    plane = (100 + 0.001 * np.arange(1100) + np.zeros((300, 1))).astype("float32")
    slope_error = [np.std(np.diff(own - plane, axis=1)) for own in (lossy(plane, 0.5, effort=effort), np.rint(plane))]
    assert slope_error[0] < slope_error[1] / 2


def test_the_error_does_not_jump_at_a_tile_edge(monkeypatch):
    cells = terrain((800, 800), smoothness=2.4, relief=30)

    def jump_over_typical():
        errors = lossy(cells, 7) - cells
        jumps = np.abs(np.diff(errors, axis=0)).mean(axis=1) + np.abs(np.diff(errors, axis=1)).mean(axis=0)
        return jumps[510:514].max() / jumps.mean()

    assert jump_over_typical() < 1.25
    monkeypatch.setattr("nfcodec.encoder.multiscale.quantizer_config.SEAM_NARROWINGS", ())
    assert jump_over_typical() > 1.6

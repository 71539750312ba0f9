"""Trees of tiles, mosaics, one raster on a cluster, and what daily work needs."""

import io
import json
import os
import pickle
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
import xarray
from affine import Affine
from distributed import Client, LocalCluster
from surgery import with_damaged_tile
from terrain import UTM, largest_error, picture, read, terrain, write

import nfcodec
from nfcodec.runtime.cluster import remote_call

WHOLE = terrain((601, 801), "int16")
CORNERS = [(0, 0), (0, 400), (300, 0), (300, 400)]


def tile(path, top, left, cells=WHOLE, **profile):
    """Like SRTM's, it shares its edges with its neighbours."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    place = {"transform": UTM["transform"] @ Affine.translation(left, top), "nodata": -32768}
    return write(path, cells[..., top : top + 301, left : left + 401], **place | profile)


def packed(source, **options):
    return nfcodec.compress(source, effort=0, overwrite=True, **options).path


@pytest.fixture
def tree(nfz):
    for top, left in CORNERS:
        tile(f"tiles/row{top}/{left}.tif", top, left)
    Path("tiles/README.txt").write_text("no raster")
    assert nfz("compress", "tiles", "--recursive", "-o", "packed", "--effort=0").status == 0
    return [f"packed/row{top}/{left}.nfz" for top, left in CORNERS]


def test_a_tree_is_kept_and_checked_file_by_file(nfz, tree):
    assert nfcodec.find_files(["packed"]) == tree
    assert "4 files: 4 OK, 0 failed" in nfz("info", "packed").out
    Path(tree[1]).write_bytes(with_damaged_tile(Path(tree[1]).read_bytes(), 0))
    status, out, err = nfz("verify", "packed", "missing.nfz")
    assert status == 1 and out.count("\n") == 6 and "3 OK, 2 failed" in out and f"{tree[1]}: tile 0" in err
    assert [entry["ok"] for entry in json.loads(nfz("verify", *tree, "--json").out)] == [True, False, True, True]
    assert "EPSG:32633, bounds 500000 5096990 504010 5100000, cell size 10 x 10" in nfz("info", tree[0]).out


def test_a_mosaic_reads_as_the_whole_raster_with_no_seam(nfz, tree):
    whole = nfcodec.open(packed(write("whole.tif", WHOLE, nodata=-32768)))
    mosaic = pickle.loads(pickle.dumps(nfcodec.open(tree[::-1])))
    assert mosaic.profile == whole.profile
    for keywords in ({}, {"out_shape": (77, 91)}, {"window": ((290, 310), (390, 410)), "out_shape": (99, 99)}):
        assert np.allclose(mosaic.read(**keywords), whole.read(**keywords), rtol=1e-6)
    xs, ys = whole.xy(np.full(9, 299.7), np.linspace(398, 402, 9))
    assert np.array_equal(mosaic.interpolate(xs, ys), whole.interpolate(xs, ys))
    assert nfz("decompress", "packed").status == 0 and np.array_equal(read("packed.decoded.tif"), WHOLE)
    assert nfz("sample", *tree, f"{xs[0]},{ys[0]}").out == nfz("sample", "whole.nfz", f"{xs[0]},{ys[0]}").out
    assert "is an input" in nfz("decompress", *tree, "-o", tree[2], "--driver=GTiff", "--overwrite").err


@pytest.mark.parametrize("nodatas", [(-32768, -32768), (None, None), (-32768, -1)])
def test_gaps_are_invalid_and_later_valid_cells_win(nfz, nodatas):
    later = WHOLE + 1
    later[150:200] = nodatas[1] or later[150:200]
    files = packed(tile("a.tif", 0, 0, nodata=nodatas[0])), packed(tile("b.tif", 100, 100, later, nodata=nodatas[1]))
    expected = np.ma.masked_all((401, 501), "int16")
    expected[:301, :401] = WHOLE[:301, :401]
    second = read("b.tif", masked=True)
    expected[100:, 100:] = np.ma.where(np.ma.getmaskarray(second), expected[100:, 100:], second)
    assert nfcodec.open(files).read(1, masked=True).tolist() == expected.tolist()
    assert read(nfcodec.decompress(files).output["path"], masked=True).tolist() == expected.tolist()
    status, _, err = nfz("compress", "a.tif", "b.tif", "--mosaic", "--effort=0")
    assert status == 1 and "a.tif and b.tif overlap and disagree" in err and not Path("mosaic.nfz").exists()


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"crs": "EPSG:32632"}, "CRS"),
        ({"dtype": "int32"}, "dtype"),
        ({"edit": lambda dataset: setattr(dataset, "scales", [2])}, "scale"),
        ({"transform": UTM["transform"] @ Affine.translation(400.3, 0)}, "grid"),
        ({"transform": UTM["transform"] @ Affine.scale(1.001)}, "grid"),
    ],
)
def test_files_that_differ_are_refused_by_name(nfz, change, word):
    sources = tile("a.tif", 0, 0), tile("b.tif", 0, 400, **change)
    with pytest.raises(nfcodec.NfzError, match=rf"b\.nfz .*{word}"):
        nfcodec.open(list(map(packed, sources)))
    assert word in nfz("compress", *sources, "--mosaic", "--effort=0").err


def test_a_mosaic_reads_only_what_it_touches_and_holds_no_descriptor(tree):
    Path(tree[3]).write_bytes(with_damaged_tile(Path(tree[3]).read_bytes(), 0))
    before = len(list(Path("/dev/fd").iterdir()))
    mosaic = nfcodec.open("packed")
    assert np.array_equal(mosaic.read(1, window=((0, 9), (395, 405))), WHOLE[:9, 395:405])
    assert len(list(Path("/dev/fd").iterdir())) <= before
    with pytest.raises(nfcodec.FormatError, match=tree[3]):
        mosaic.read()


def test_a_mosaic_of_files_with_overviews_has_them_too(nfz):
    plane = np.add.outer(np.arange(601.0), 2 * np.arange(801.0))
    files = [packed(tile(f"{top}-{left}.tif", top, left, plane), overviews="yes") for top, left in CORNERS]
    mosaic = nfcodec.open(files)
    exact = nfcodec.open(files, use_overviews=False).read(1, out_shape=(60, 80))
    errors = mosaic.read(1, out_shape=(60, 80)) - exact
    assert mosaic.overviews(1) == [2, 4, 8] and abs(errors.mean()) < 0.5 and np.abs(errors).max() < 12


def test_a_mosaic_is_served_as_one_layer(tree, python):
    with nfcodec.serve("packed", mosaic=True) as server:
        (path,) = server.paths.values()
        assert int(python("import sys, terrain; print(terrain.read(sys.argv[1]).sum())", path)) == WHOLE.sum()


def test_tiles_become_one_file(nfz, tree):
    options = ("--mosaic", "--effort=0", "--max-error=2", "--overviews=yes")
    assert nfz("compress", "tiles", "--recursive", "-o", "region.nfz", *options).status == 0
    reader = nfcodec.open("region.nfz")
    assert largest_error(WHOLE, reader.read(1)) == 2 and reader.transform == UTM["transform"] and reader.overviews(1)


def die_on_the_third_task(marker):
    import nfcodec.encoder.cluster_job as job

    model, calls = job._model, []

    def dying(plan):
        calls.append(1)
        if len(calls) == 3 and not os.path.exists(marker):
            Path(marker).touch()
            os._exit(1)
        return model(plan)

    job._model = dying


def test_a_cluster_gives_the_local_bytes_and_its_failures_are_named(nfz, tiled, monkeypatch):
    monkeypatch.setattr("nfcodec.encoder.cluster_job.TASK_BYTES", 1)
    lazy = (
        xarray.DataArray(picture((600, 700)), dims=("band", "y", "x"))
        .chunk(y=200)
        .pipe(lambda a: a.copy(data=a.data.map_blocks(lambda b: b + 0)))
    )
    jobs = [(tiled[1], {"max_error": 2, "steps": 20, "overviews": "yes"}), (tiled[1], {"rmse": 3, "effort": 0})]
    jobs.append((lazy, {"effort": 0}))
    local = [nfcodec.compress(source, f"{at}.nfz", **options).path for at, (source, options) in enumerate(jobs)]
    layout = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**layout) as cluster, Client(cluster, set_as_default=False) as client:
        client.run(die_on_the_third_task, str(Path("died").absolute()))
        for path, (source, options) in zip(local, jobs, strict=True):
            nfcodec.compress(source, "far.nfz", scheduler=cluster.scheduler_address, overwrite=True, **options)
            assert Path("far.nfz").read_bytes() == Path(path).read_bytes()
        assert Path("died").exists()

        def lose_the_scheduler(stage, done, total):
            if done == 1:
                cluster.close()

        monkeypatch.setattr("nfcodec.runtime.cluster.MIN_PENDING_TASKS", 1)
        monkeypatch.setattr("nfcodec.runtime.cluster.PENDING_TASKS_PER_THREAD", 1)
        monkeypatch.setattr("nfcodec.runtime.cluster.CONNECT_SECONDS", 1)
        with pytest.raises(nfcodec.NfzError, match="scheduler was lost"):
            nfcodec.compress(
                tiled[1], "lost.nfz", scheduler=cluster.scheduler_address, effort=0, progress=lose_the_scheduler
            )
    assert not Path("lost.nfz").exists()


def test_a_task_that_a_lost_scheduler_never_answers_is_an_error(monkeypatch):
    monkeypatch.setattr("nfcodec.runtime.cluster.POLL_SECONDS", 0.01)
    executor = SimpleNamespace(submit=lambda *task: Future(), _client=SimpleNamespace(nthreads=dict, status="closed"))
    with pytest.raises(nfcodec.NfzError, match="scheduler was lost"):
        remote_call(executor, print, (), "dem.tif")


def test_any_executor_takes_a_netcdf_and_checks_its_chunks(nfz, monkeypatch):
    xarray.DataArray(picture(), name="t").to_netcdf("in.nc")
    with ThreadPoolExecutor(2) as executor:
        nfcodec.compress("in.nc", "far.nfz", effort=0, executor=executor)
        assert Path("far.nfz").read_bytes() == Path(packed("in.nc")).read_bytes()
        monkeypatch.setattr("nfcodec.encoder.cluster_job.fingerprint", lambda planes: 0)
        with pytest.raises(nfcodec.NfzError, match="does not decode"):
            nfcodec.compress("in.nc", "bad.nfz", effort=0, executor=executor)


@pytest.mark.parametrize("bands", [[3, 1], [2], [4], [1, 4], [1, 2, 3, 4], [4, 1]])
def test_decompress_takes_some_bands(nfz, bands):
    cells = np.concatenate([picture(), (picture()[:1] > 120) * np.uint8(255)])
    path = packed(write("a.tif", cells, photometric="RGB", alpha="YES"))
    assert nfz("decompress", path, *(f"--band={band}" for band in bands)).status == 0
    with rasterio.open("a.tif") as source, rasterio.open("a.decoded.tif") as output:
        assert output.read(masked=True).tolist() == source.read(bands, masked=True).tolist()
    assert nfz("decompress", path, "--band=5", "--overwrite").status == 2


def test_align_and_bounds_that_were_cut(nfz, dem):
    path = packed(dem)
    assert nfz("decompress", path, "--res=70", "--align").status == 0
    with rasterio.open(dem.with_suffix(".decoded.tif")) as output:
        assert output.res == (70, 70) and output.bounds == (499940, 5098800, 501620, 5100060)
    for left, cut in ((499000, True), (500003, False)):
        out = nfz("decompress", path, "--overwrite", "--bounds", left, 5099000, 501000, 5100000).out
        assert ("were cut" in out) == cut


def test_sample_keeps_columns_and_passes_over_blank_coordinates(nfz, monkeypatch):
    path = packed(write("a.tif", WHOLE, edit=lambda dataset: setattr(dataset, "scales", [0.5])))
    table = 'name;x;y\n"a;\nb";500013;5099999\n=1+1;;5099999\n-5;500003;5099999\n;;\n'
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.encode())))
    out = nfz("sample", path, "--keep-columns", "--resampling=nearest", "--unscale").out
    first, second = (WHOLE[0, :2] / 2).tolist()
    assert out == f'name,x,y,value\n"a;\nb",500013,5099999,{second}\n\'=1+1,,5099999,\n-5,500003,5099999,{first}\n'


def test_a_stray_word_under_the_table_is_no_point(nfz, dem, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"name,x,y\na,500013,5099999\nend\n")))
    assert "line 3" in nfz("sample", packed(dem)).err

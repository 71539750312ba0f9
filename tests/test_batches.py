"""Many files: on threads, on processes and on a Dask cluster."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from terrain import terrain, write

import nfcodec


@pytest.fixture
def sources(tmp_path):
    return [write(tmp_path / f"tile{seed}.tif", terrain(seed=seed)) for seed in range(5)]


def assert_all_whole(folder, sources):
    assert sorted(path.name for path in folder.iterdir()) == [f"{source.stem}.nfz" for source in sources]
    assert all(nfcodec.verify(folder / f"{source.stem}.nfz", source).max_error <= 1 for source in sources)


def test_a_bad_file_is_reported_the_rest_go_on_and_a_rerun_resumes(nfz, sources, tmp_path):
    good = sources[2].read_bytes()
    sources[2].write_text("broken")
    command = ["compress", *sources, "-o", "out", "--effort", 0, "--max-error", 1]
    result = nfz(*command)
    assert result.status == 1 and "4 compressed, 0 skipped, 1 failed" in result.out
    assert result.err.count("\n") == 1 and "tile2.tif" in result.err
    sources[2].write_bytes(good)
    result = nfz(*command, "--skip-existing", "--json")
    assert result.status == 0 and [entry["skipped"] for entry in json.loads(result.out)] == [
        True,
        True,
        False,
        True,
        True,
    ]
    assert_all_whole(tmp_path / "out", sources)
    assert nfz(*command).err.count("exists") == 5


def test_clashing_outputs_are_refused_before_any_work(nfz, sources):
    Path("other").mkdir()
    result = nfz("compress", *sources, write(Path("other/tile3.tiff"), terrain()), "-o", "out")
    assert result.status == 2 and "would both become" in result.err and not Path("out").exists()


def test_a_process_pool(sources, tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        outcomes = nfcodec.compress_many(
            [*sources, tmp_path / "missing.tif"], tmp_path / "out", executor=pool, effort=0, max_error=1
        )
    assert [outcome.error is None for outcome in outcomes] == [True] * 5 + [False]
    assert_all_whole(tmp_path / "out", sources)


def test_a_dask_cluster_whose_worker_dies_midway(nfz, sources, tmp_path):
    marker = tmp_path / "died"

    def die_once_while_writing():

        from nfcodec.encoder.assembly import EncodedRaster

        write_file = EncodedRaster.write

        def dying(*arguments):
            write_file(*arguments)
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)

        EncodedRaster.write = dying

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "silence_logs": 50}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        client.run(die_once_while_writing)
        names = [source.name for source in sources]
        result = nfz(
            "compress", *names, "-o", "out", "--effort", 0, "--max-error", 1, "--scheduler", cluster.scheduler_address
        )
    assert result.status == 0 and marker.exists()
    assert_all_whole(tmp_path / "out", sources)

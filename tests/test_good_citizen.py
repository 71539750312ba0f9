"""What the library imports, and what it leaves as it found it."""

import logging
import random
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from rasterio.env import get_gdal_config
from terrain import terrain, write

import nfcodec

ROOT = Path(__file__).parents[1]
IMPORTED = """
import sys
from nfcodec.cli.main import run
assert run(sys.argv[1:]) == 0
print("imported:", *(name for name in ("numba", "rasterio", "torch") if name in sys.modules))
"""


def test_commands_import_only_what_they_need(python, dem):
    packed = dem.with_suffix(".nfz")
    for arguments, expected in (
        (["--help"], ""),
        (["compress", dem, "--effort=0", "--rmse=2"], "numba rasterio"),
        (["info", packed], ""),
        (["decompress", packed, "--grid=50"], "numba rasterio"),
    ):
        assert python(IMPORTED, *arguments).split("imported:")[1].strip() == expected


def test_global_state_is_left_alone_and_nothing_is_printed(tmp_path, capfd):
    def state():
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return (
            generators,
            torch.get_num_threads(),
            get_gdal_config("GDAL_CACHEMAX"),
            logging.root.handlers[:],
            warnings.filters[:],
        )

    sources = [write(tmp_path / f"{seed}.tif", terrain(seed=seed), crs=None, transform=None) for seed in range(3)]
    nfcodec.decompress(nfcodec.compress(sources[0], steps=5).path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        before = state()
        assert all(outcome.report for outcome in nfcodec.compress_many(sources, steps=20, overwrite=True, threads=3))
        nfcodec.decompress(
            nfcodec.compress(sources[0], preset="siren", steps=5, threads=1, overwrite=True).path, overwrite=True
        )
        assert state() == before
    assert capfd.readouterr() == ("", "")


def test_kernels_run_with_no_writable_cache(python, tmp_path):
    script = """
import numpy as np
from nfcodec.format.entropy.integers import pack_integers, unpack_integers
print(unpack_integers(pack_integers(np.array([-5]), np.zeros(1, int)), np.zeros(1, int))[0])
"""
    (tmp_path / "no_folder").touch()
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path / "no_folder")).split() == ["-5"]


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib", "plot", lambda dem: nfcodec.sweep(dem, plot=dem.with_suffix(".png"))),
        ("fsspec", "remote", lambda dem: nfcodec.open("memory://dem.nfz")),
        ("distributed", "dask", lambda dem: nfcodec.compress_many([dem], scheduler="tcp://127.0.0.1:1")),
    ],
)
def test_a_missing_extra_says_how_to_install_it(monkeypatch, dem, module, extra, call):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(nfcodec.NfzError, match=rf'pip install "\.\[{extra}\]"'):
        call(dem)

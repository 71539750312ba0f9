"""The light install, and kernels in a read-only image."""

import os
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_light_package_is_the_main_one_without_torch():
    main, lite = (tomllib.loads((ROOT / at / "pyproject.toml").read_text()) for at in (".", "packaging/lite"))
    project = main["project"]
    extras = project["optional-dependencies"]
    extras["netcdf"] = [line for line in project["dependencies"] if line.startswith(("netCDF4", "xarray"))]
    extras["xarray"].append(extras["netcdf"][1])
    extras["all"] = [line.replace("nfcodec[", "nfcodec-lite[netcdf,") for line in extras["all"]]
    left_out = ("torch", *extras["netcdf"])
    project["dependencies"] = [line for line in project["dependencies"] if not line.startswith(left_out)]
    del extras["dev"], project["readme"]
    assert lite["project"] == project | {"name": "nfcodec-lite", "description": lite["project"]["description"]}
    folders = lite["tool"]["setuptools"]["package-dir"]
    folders.update({name: Path(os.path.normpath(f"packaging/lite/{at}")).as_posix() for name, at in folders.items()})
    assert lite["tool"]["setuptools"] == main["tool"]["setuptools"]


@pytest.mark.parametrize(
    ("arguments", "has_flag"),
    [(["compress"], True), (["sweep"], True), (["compress", "--preset=siren"], False), (["sensitivity"], False)],
)
def test_without_torch_training_says_what_to_do(nfz, dem, monkeypatch, arguments, has_flag):
    monkeypatch.setattr("nfcodec.encoder.pipeline.find_spec", lambda name: None)
    status, _, err = nfz(*arguments, dem)
    assert status == 1 and err.count("\n") == 1 and "pip install torch" in err and ("--effort 0" in err) == has_flag


DECODE_EVERYTHING = """
import logging, pathlib, sys, nfcodec, terrain
class Refuse(logging.Handler):
    def emit(self, record): raise AssertionError("a kernel was compiled")
logging.getLogger("nfcodec.compile").addHandler(Refuse())
logging.getLogger("nfcodec.compile").setLevel(logging.INFO)
files = list(pathlib.Path(sys.argv[1]).glob("*.nfz"))
for path in files:
    with nfcodec.open(path) as reader:
        reader.read(), reader.read(out_shape=(7, 9)), reader.read(out_shape=(300, 301)), reader.read_masks()
for dtype in ("uint8", "int16", "int64", "float16", "float32", "float64", "complex64"):
    for target in ({}, {"max_error": 9}, {"rmse": 30}):
        nfcodec.encode(terrain.terrain((90, 700), dtype, base=0), effort=0, **target)
print(len(files))
"""


def test_after_prepare_nothing_is_compiled(python, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert python("import nfcodec; print(nfcodec.prepare())", **cache).strip() == str(tmp_path / "nfcodec")
    (tmp_path / "nfcodec").chmod(0o555)
    assert int(python(DECODE_EVERYTHING, ROOT / "spec" / "conformance" / "valid", **cache)) > 20


def test_prepare_fails_if_it_cannot_keep_the_kernels(nfz, monkeypatch):
    monkeypatch.setattr("nfcodec.api.preparation._use", lambda cells, **options: None)
    monkeypatch.setattr("nfcodec.api.preparation.unsaved_kernels", {"walk"})
    status, _, err = nfz("prepare")
    assert status == 1 and "NUMBA_CACHE_DIR" in err

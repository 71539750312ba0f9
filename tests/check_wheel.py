"""Builds the wheel, checks what it holds, and uses it from a clean environment outside the checkout."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command):
    subprocess.run(command, check=True, cwd=folder)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    # The wheel is built from the source distribution, so that is checked too.
    run(sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    files = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    packages = {"nfcodec": "nfcodec", "cli": "nfcodec/cli", "packaging/qgis": "nfcodec/qgis_plugin"}
    assert files == {
        f"{package}/{path.relative_to(ROOT / top).as_posix()}"
        for top, package in packages.items()
        for path in (ROOT / top).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"nfcodec/py.typed", "nfcodec/encoder/multiscale/starting_weights.npz"} <= files
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    shutil.copy(ROOT / "examples" / "dem.tif", folder)
    run("clean/bin/nfz", "compress", "dem.tif", "--max-error", "5")
    run("clean/bin/nfz", "verify", "dem.nfz", "--source", "dem.tif")
    run("clean/bin/nfz", "decompress", "dem.nfz", "--grid", "360", "--quiet")
    print(f"{wheel.name} works")

"""Installs nfcodec-lite from its folder and from a git URL, and uses it outside the checkout."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run(*command, check=True):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    # A copy, so that the build leaves nothing behind and the git URL has uncommitted changes too.
    checkout = folder / "checkout"
    for top in ("nfcodec", "cli", "packaging"):
        shutil.copytree(ROOT / top, checkout / top, ignore=shutil.ignore_patterns("__pycache__", "build"))
    for arguments in (["init"], ["add", "."], ["-c", "user.name=CI", "-c", "user.email=ci@invalid", "commit", "-m."]):
        run("git", "-C", checkout, *arguments)
    run(sys.executable, "-m", "venv", "clean")
    shutil.copy(ROOT / "examples" / "dem.tif", folder)
    for source in (checkout / "packaging" / "lite", f"git+{checkout.as_uri()}#subdirectory=packaging/lite"):
        run("clean/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        assert run("clean/bin/python", "-c", "import torch", check=False).returncode
        refusal = run("clean/bin/nfz", "compress", "dem.tif", "--overwrite", check=False).stderr
        assert "--effort 0" in refusal and "pip install torch" in refusal, refusal
        run("clean/bin/nfz", "compress", "dem.tif", "--effort", "0", "--max-error", "5", "--overwrite")
        run("clean/bin/nfz", "verify", "dem.nfz", "--source", "dem.tif")
        run("clean/bin/nfz", "exec", "--", "clean/bin/rio", "info", "--stats", "dem.nfz")
        run("clean/bin/nfz", "qgis-plugin", "--overwrite")
        run("clean/bin/pip", "uninstall", "--yes", "nfcodec-lite")
        print(f"nfcodec-lite works from {source}")

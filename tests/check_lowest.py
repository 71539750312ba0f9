"""Runs a quick part of the tests on the lowest versions that pyproject.toml allows, and without torch."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
TESTS = [
    "test_text_grids.py",
    "test_longitudes.py",
    "test_remote.py",
    "test_reader.py",
    "test_credentials.py",
    "test_writing.py",
]
TEST_TOOLS = ["hypothesis", "pytest", "pytest-xdist"]

project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
requirements = [*project["dependencies"], *extras["xarray"], *extras["remote"], *extras["plot"]]
lowest = [line.replace(">=", "==") for line in requirements if not line.startswith("torch")]

with tempfile.TemporaryDirectory() as folder:
    python = Path(folder, "bin", "python")
    for command in (
        [sys.executable, "-m", "venv", folder],
        [python, "-m", "pip", "install", "--quiet", "--no-compile", *lowest, *TEST_TOOLS],
        [python, "-m", "pip", "install", "--quiet", "--no-deps", "--editable", ROOT],
        [python, "-m", "pytest", "-q", "-n", "2", "-p", "no:cacheprovider", *(f"tests/{name}" for name in TESTS)],
    ):
        subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"NUMBA_CACHE_DIR": folder})

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from nfcodec.cli.main import run
from terrain import terrain, write

import nfcodec

ROOT = Path(__file__).parents[1]
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def nfz(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return Result(status, out, "".join(line for line in err.splitlines(True) if not line.startswith("Compiling")))

    return command


@pytest.fixture
def python():
    """Runs a script in a new process, and returns what it prints."""

    def script(code, *arguments, **environment):
        path = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
        command = [sys.executable, "-c", code, *map(str, arguments)]
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": path} | environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return script


@pytest.fixture
def always_model(monkeypatch):
    """Small rasters are stored without a network, which would leave the model untested."""
    monkeypatch.setattr("nfcodec.encoder.multiscale.sample_analysis.SMALLEST_NETWORK_BYTES", -(10**9))


@pytest.fixture
def figures(monkeypatch):
    """Every matplotlib Figure that is saved."""
    from matplotlib.figure import Figure

    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda figure, path: saved.append(figure) or save(figure, path))
    return saved


@pytest.fixture
def dem(tmp_path):
    return write(tmp_path / "dem.tif", terrain((120, 160), "int16"), nodata=-32768)


@pytest.fixture(scope="session")
def tiled(tmp_path_factory):
    """A lossless file of six tiles with a hole, and its source."""
    cells = terrain((700, 1100), "int16", smoothness=2.1)
    cells[490:530, 500:560] = -32768
    source = write(tmp_path_factory.mktemp("tiled") / "tiled.tif", cells, nodata=-32768)
    return Path(nfcodec.compress(source, effort=0).path), source

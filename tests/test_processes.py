"""Among other code: forks, signals, other writers, and the caller's settings."""

import logging
import multiprocessing
import os
import signal
import stat
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numba
import numpy as np
import pytest
import rasterio
import torch
from serving import serving
from terrain import ROTATED_POLE, read, terrain, write

import nfcodec
from nfcodec.gdal.hidden_facts import hidden_facts


def in_forks(work, count=1):
    children = [multiprocessing.get_context("fork").Process(target=work, daemon=True) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


@pytest.mark.parametrize("options", [{}, {"driver": "COG"}, {"crs": "EPSG:3857"}])
def test_decompress_works_in_a_forked_worker(tiled, tmp_path, options):
    nfcodec.decompress(tiled[0], tmp_path / "parent.tif", threads=2, **options)
    in_forks(lambda: nfcodec.decompress(tiled[0], tmp_path / "child.tif", threads=2, **options))
    assert np.array_equal(read(tmp_path / "child.tif"), read(tmp_path / "parent.tif"))


def test_inherited_readers_read_the_same(tiled):
    expected = read(tiled[1])
    with (
        serving({"a.nfz": tiled[0].read_bytes()}) as server,
        tiled[0].open("rb") as file,
        rasterio.open(tiled[0], opener=nfcodec.opener) as opened,
    ):
        readers = [nfcodec.open(place, cache_bytes=0) for place in (tiled[0], file, f"{server.root}/a.nfz")]
        for reader in (*readers, opened):
            reader.read(1, window=((0, 9), (0, 9)))

        def work():
            assert all(np.array_equal(reader.read(1), expected) for reader in [*readers, opened] * 3)

        in_forks(work, 3)


def test_an_inherited_file_object_that_cannot_be_shared_says_so(tiled, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tiled[0], "a.nfz")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        reader = nfcodec.open(archive.open("a.nfz"))

        def work():
            with pytest.raises(nfcodec.NfzError, match="before a fork"):
                reader.read()

        in_forks(work)


INTERRUPTED = """
import os, signal, sys, threading, time, rasterio, nfcodec
from nfcodec.cli.main import run
from nfcodec.gdal.virtual.tiff import VirtualTiff

path, use, delay = sys.argv[1:]
make, once = VirtualTiff.make, threading.Lock()

def interrupting(self, blocks, threads):
    if once.acquire(blocking=False):
        threading.Timer(float(delay), os.kill, (os.getpid(), signal.SIGINT)).start()
    time.sleep(0.002)
    return make(self, blocks, threads)

if use == "warp":
    VirtualTiff.make = interrupting
    sys.exit(run(["decompress", path, "-o", "out.tif", "--crs", "EPSG:3857", "--grid", "4000"]))
with rasterio.Env(GDAL_CACHEMAX=1), rasterio.open(path, opener=nfcodec.opener) as dataset:
    try:
        VirtualTiff.make = interrupting
        while True:
            dataset.read()
    except KeyboardInterrupt:
        print(int(dataset.read().max()))
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler and sys.gettrace() is None
"""


@pytest.mark.parametrize("delay", [0, 0.06, 0.15])
@pytest.mark.parametrize("use", ["opener", "warp"])
def test_ctrl_c_passes_through_gdal(tiled, tmp_path, use, delay):
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, tiled[0], use, str(delay)],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    errors = [line for line in done.stderr.split("\n") if line and not line.startswith("Compiling")]
    expected = (130, "", ["nfz: error: interrupted"]) if use == "warp" else (0, f"{read(tiled[1]).max()}\n", [])
    assert (done.returncode, done.stdout, errors) == expected and not list(tmp_path.iterdir())


@pytest.mark.parametrize("hard_links", [True, False])
def test_of_two_writers_one_wins(tmp_path, monkeypatch, hard_links):
    sources = [write(tmp_path / f"{seed}.tif", terrain(seed=seed)) for seed in range(2)]
    barrier, fsync = threading.Barrier(2), os.fsync
    # By then, both have seen that the name is free.
    monkeypatch.setattr(os, "fsync", lambda descriptor: (barrier.wait(30), fsync(descriptor)))
    if not hard_links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))

    def attempt(source):
        with suppress(nfcodec.NfzError):
            return nfcodec.compress(source, tmp_path / "out.nfz", effort=0) and source

    with ThreadPoolExecutor(2) as pool:
        (winner,) = filter(None, pool.map(attempt, sources))
    assert nfcodec.verify(tmp_path / "out.nfz", winner).ok


def test_a_draft_has_the_access_rights_of_its_folder(dem):
    (ordinary := dem.with_name("ordinary")).mkdir()
    modes = set()
    nfcodec.compress(
        dem, effort=0, progress=lambda *_: modes.update(p.stat().st_mode for p in dem.parent.glob(".nfz-*"))
    )
    assert set(map(stat.S_IMODE, modes)) == {stat.S_IMODE(ordinary.stat().st_mode)}


def test_other_code_can_still_use_numba():
    nfcodec.decode(nfcodec.encode(terrain(), effort=0))
    names = {}
    exec("def next_one(x): return x + 1", names)
    assert numba.njit(names["next_one"])(2) == 3


USE_A_KERNEL = """
import numpy as np
from nfcodec.format.entropy.integers import pack_integers, unpack_integers, _code
groups = np.zeros(1, int)
print(unpack_integers(pack_integers(np.array([-5]), groups), groups)[0], len(_code.stats.cache_hits))
"""


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "hits"),
    [
        (lambda path: path.write_bytes(b""), 1),
        (lambda path: path.write_bytes(path.read_bytes()[:99]), 1),
        (flip_a_bit, 1),
        (lambda path: (path.unlink(), path.mkdir()), 0),
    ],
)
def test_a_damaged_kernel_cache_is_rebuilt(python, tmp_path, damage, hits):
    assert python(USE_A_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["-5", "0"]
    (path,) = tmp_path.rglob("*.kernel")
    damage(path)
    assert [python(USE_A_KERNEL, NUMBA_CACHE_DIR=str(tmp_path)).split()[1] for _ in range(2)] == ["0", str(hits)]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
@pytest.mark.parametrize("preset", ["multiscale", "siren"])
def test_the_callers_torch_modes_change_nothing(mode, preset):
    with mode():
        inside = nfcodec.encode(terrain(), steps=8, preset=preset, width=8)
    assert inside == nfcodec.encode(terrain(), steps=8, preset=preset, width=8)


def test_eigenvectors_are_found_on_the_cpu():
    from nfcodec.encoder.training.soap import _eigenvectors

    class Elsewhere:
        """Like a tensor on MPS, it has no float64."""

        device = torch.device("meta")

        def cpu(self):
            return torch.eye(3)

    assert _eigenvectors(Elsewhere()).device == Elsewhere.device


def test_the_logging_level_changes_nothing(tiled, tmp_path):
    logging.disable(logging.CRITICAL)
    try:
        with pytest.raises(nfcodec.OptionError, match="COMPRES"):
            nfcodec.decompress(tiled[0], tmp_path / "out.tif", co={"compres": "lzw"})
    finally:
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("in_environment", [False, True])
@pytest.mark.parametrize("setting", [{"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}, {"GDAL_PAM_ENABLED": "NO"}])
def test_gdals_sidecar_settings_change_nothing(tmp_path, monkeypatch, setting, in_environment):
    cells = terrain(dtype="uint8", base=2, relief=1)
    source = write(tmp_path / "pole.tif", cells, crs=ROTATED_POLE, edit=lambda dataset: dataset.write_mask(cells > 0))
    sidecar, names = Path(f"{source}.aux.xml"), "<CategoryNames><Category>water</Category></CategoryNames>"
    sidecar.write_text(sidecar.read_text().replace("</PAMD", f'<PAMRasterBand band="1">{names}</PAMRasterBand></PAMD'))

    def facts(dataset):
        return dataset.crs, "water" in str(hidden_facts(dataset)), dataset.read(1, masked=True).tolist()

    with rasterio.open(source) as original:
        expected = facts(original)
    with monkeypatch.context() as patch, rasterio.Env(**({} if in_environment else setting)):
        for name, value in setting.items() if in_environment else ():
            patch.setenv(name, value)
        output = nfcodec.decompress(packed := nfcodec.compress(source, effort=0).path).output["path"]
        with rasterio.open(packed, opener=nfcodec.opener) as opened:
            assert facts(opened) == expected
    with rasterio.open(output) as decoded:
        assert facts(decoded) == expected and expected[0] and expected[1]


def test_output_in_a_windows_code_page(dem):
    packed = nfcodec.compress(dem, dem.with_name("\N{SNOWMAN}.nfz"), effort=0).path
    command = [Path(sys.executable).with_name("nfz"), "info", packed]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and rb"\u2603.nfz" in done.stdout

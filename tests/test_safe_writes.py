"""Promise 5: outputs are checked before they get their name, and nothing is overwritten unasked."""

import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from terrain import read, terrain, write

import nfcodec
from nfcodec.reader.file_tiles import FileTiles


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_file_that_decodes_wrongly_is_not_kept(dem, monkeypatch):
    decode = FileTiles.decode
    monkeypatch.setattr(FileTiles, "decode", lambda *arguments: [cells + 1 for cells in decode(*arguments)])
    with pytest.raises(nfcodec.NfzError, match="does not decode"):
        nfcodec.compress(dem, effort=0)
    assert list(listing(dem.parent)) == ["dem.tif"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_overwritten(dem, link):
    packed = Path(nfcodec.compress(dem, effort=0).path)
    for source, call in ((dem, nfcodec.compress), (packed, nfcodec.decompress)):
        output = source.with_name(f"link-{source.suffix[1:]}.tif") if link else source
        if link:
            link(source, output)
        before = listing(dem.parent)
        with pytest.raises(nfcodec.NfzError, match="is an input"):
            call(source, output, overwrite=True, **({"driver": "GTiff"} if source == packed else {}))
        assert listing(dem.parent) == before
    with pytest.raises(nfcodec.NfzError, match="is an input"):
        nfcodec.decompress(packed, dem, like=dem, overwrite=True)


def test_an_inputs_sidecar_is_never_overwritten(dem):
    rasterio.shutil.copy(dem, source := dem.with_suffix(".bil"), driver="EHdr")
    with pytest.raises(nfcodec.NfzError, match="is an input"):
        nfcodec.compress(source, dem.with_suffix(".hdr"), overwrite=True)


def test_an_existing_sidecar_is_kept_or_replaced_with_its_file(dem):
    packed = nfcodec.compress(dem, effort=0).path
    dem.with_name("out.prj").write_text("mine")
    with pytest.raises(nfcodec.NfzError, match=r"out\.prj exists"):
        nfcodec.decompress(packed, dem.with_name("out.asc"))
    stale = dem.with_name("out.tif.aux.xml")
    stale.write_text("<PAMDataset><GeoTransform>0,1,0,0,0,-1</GeoTransform></PAMDataset>")
    nfcodec.decompress(packed, dem.with_name("out.tif"), overwrite=True)
    assert not stale.exists() and dem.with_name("out.prj").read_text() == "mine"


@pytest.mark.parametrize("stage", ["encoding", "checking"])
def test_ctrl_c_leaves_the_earlier_output(dem, stage):
    def interrupt(name, done, total):
        if name == stage:
            raise KeyboardInterrupt

    nfcodec.compress(dem, effort=0, max_error=5)
    before = listing(dem.parent)
    with pytest.raises(KeyboardInterrupt):
        nfcodec.compress(dem, effort=0, overwrite=True, progress=interrupt)
    assert listing(dem.parent) == before


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGTERM])
def test_a_kill_leaves_the_earlier_output(dem, kill):
    earlier = Path(nfcodec.compress(dem, effort=0, max_error=5).path).read_bytes()
    script = f"""
import os, nfcodec.encoder.assembly as draft, nfcodec.cli.main as cli
draft.all_chunks = lambda *arguments: os.kill(os.getpid(), {int(kill)})
cli.main()"""
    done = subprocess.run(
        [sys.executable, "-c", script, "compress", dem, "--effort=0", "--overwrite"], capture_output=True
    )
    assert done.returncode in (-signal.SIGKILL, 130)
    assert dem.with_suffix(".nfz").read_bytes() == earlier
    nfcodec.compress(dem, effort=0, overwrite=True)
    assert kill == signal.SIGKILL or sorted(listing(dem.parent)) == ["dem.nfz", "dem.tif"]


FULL_DISK = """
import resource, signal, sys, nfcodec
nfcodec.decompress(nfcodec.compress(sys.argv[1], effort=0, overwrite=True).path, overwrite=True)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for call, source, options in ((nfcodec.compress, sys.argv[1], {"effort": 0}), (nfcodec.decompress, sys.argv[2], {})):
    try:
        call(source, overwrite=True, **options)
    except nfcodec.NfzError:
        print("refused")
"""


def test_a_full_disk_leaves_the_earlier_outputs(tmp_path, python):
    source = write(tmp_path / "dem.tif", cells := terrain((300, 300)))
    assert python(FULL_DISK, source, tmp_path / "dem.nfz").split() == ["refused"] * 2
    assert sorted(listing(tmp_path)) == ["dem.decoded.tif", "dem.nfz", "dem.tif"]
    assert np.array_equal(nfcodec.decode(tmp_path / "dem.nfz"), cells) and np.array_equal(
        read(tmp_path / "dem.decoded.tif"), cells
    )


def test_archives_and_the_sources_of_nested_vrts_are_inputs_too(dem):
    with zipfile.ZipFile(archive := dem.with_name("dem.zip"), "w") as file:
        file.write(dem, "dem.tif")
    rasterio.shutil.copy(dem, inner := dem.with_name("inner.vrt"), driver="VRT")
    (outer := dem.with_name("outer.vrt")).write_text(inner.read_text().replace("dem.tif", "inner.vrt"))
    for source, output in (
        (f"/vsizip/{archive}/dem.tif", archive),
        (f"zip://{archive}!dem.tif", archive),
        (outer, dem),
    ):
        with pytest.raises(nfcodec.NfzError, match="is an input"):
            nfcodec.compress(source, output, overwrite=True)

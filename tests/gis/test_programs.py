"""GDAL's own programs, through `nfz exec`."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from surgery import with_damaged_tile
from terrain import read

COMMANDS = [
    "gdal_translate -q {} out.tif",
    "gdal_translate -q -srcwin 500 400 100 200 {} out.tif",
    "gdaldem hillshade -q {} out.tif",
    "gdalwarp -q -t_srs EPSG:4326 {} out.tif",
    "gdalwarp -q -multi -wo NUM_THREADS=2 -r cubic -t_srs EPSG:3857 {} out.tif",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_program_gives_what_it_does_for_the_geotiff(nfz, tiled, command):
    subprocess.run(command.format(tiled[1]).split(), check=True)
    expected = Path("out.tif").rename("expected.tif")
    assert nfz("exec", "--", *command.format(tiled[0]).split()).status == 0
    assert np.array_equal(read("out.tif"), read(expected))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_damaged_tile_fails_the_program(nfz, tiled, command):
    Path("bad.nfz").write_bytes(with_damaged_tile(tiled[0].read_bytes(), 1))
    status, _, err = nfz("exec", "--", *command.format("bad.nfz").split())
    assert status != 0 and "bad.nfz: tile" in err


def test_gdalbuildvrt_leaves_nothing(nfz, tiled):
    assert nfz("exec", "--", "gdalbuildvrt", "-q", "all.vrt", tiled[0]).status == 1
    assert not list(Path().iterdir())

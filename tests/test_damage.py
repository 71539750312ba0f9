"""Promise 6: a damaged file gives an error, never wrong values."""

import json
from pathlib import Path

import numpy as np
import pytest
from rasterio.windows import Window
from surgery import Parts, with_damaged_tile
from terrain import read, write

import nfcodec

VALID = Path(__file__).parents[1] / "spec" / "conformance" / "valid"
SMALL = ["int16_bound_seams_holes_sea", "field_siren_sphere", "palette_metadata"]


@pytest.mark.parametrize("name", SMALL)
def test_a_file_cut_at_any_byte_is_refused(name):
    data = (VALID / f"{name}.nfz").read_bytes()
    for length in range(len(data)):
        with pytest.raises(nfcodec.FormatError):
            nfcodec.decode(data[:length])


@pytest.mark.parametrize("name", SMALL)
def test_any_flipped_bit_is_caught(name):
    data = (VALID / f"{name}.nfz").read_bytes()
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(nfcodec.FormatError):
            nfcodec.decode(damaged, threads=1)


def test_a_bad_tile_is_named_and_the_others_still_read(tiled, nfz):
    Path("bad.nfz").write_bytes(with_damaged_tile(tiled[0].read_bytes(), 4))
    with nfcodec.open("bad.nfz") as reader:
        assert np.array_equal(reader.read(1, window=Window(0, 0, 1100, 512)), read(tiled[1])[:512])
        with pytest.raises(nfcodec.FormatError, match=r"tile 4 \(rows 512-699, columns 512-1023\)"):
            reader.read()
    for command in (["verify"], ["decompress"], ["decompress", "--crs", "EPSG:4326"]):
        result = nfz(*command, "bad.nfz")
        assert result.status == 1 and "tile 4" in result.err
    assert json.loads(nfz("verify", "bad.nfz", "--json").out)["ok"] is False
    assert [path.name for path in Path().iterdir()] == ["bad.nfz"]


def test_swapped_chunks_are_caught():
    data = nfcodec.encode(np.repeat([[1] * 512 + [2] * 512], 100, axis=0), effort=0)
    size = len(Parts.of(data).chunks[0]) + 4
    with pytest.raises(nfcodec.FormatError, match="checksum"):
        nfcodec.decode(data[: -2 * size] + data[-size:] + data[-2 * size : -size])


def test_a_newer_version_says_to_upgrade(tiled):
    data = tiled[0].read_bytes()
    with pytest.raises(nfcodec.FormatError, match=r"version 3.*upgrade"):
        nfcodec.info(data[:4] + b"\x03" + data[5:])


def test_verify_notices_another_source_and_trailing_bytes(tiled, tmp_path):
    cells = read(tiled[1])
    cells[600, 600] += 1
    with pytest.raises(nfcodec.FormatError, match="differ by up to 1 in band 1, tile 4"):
        nfcodec.verify(tiled[0], write(tmp_path / "other.tif", cells, nodata=-32768))
    with pytest.raises(nfcodec.FormatError, match="georeferencing"):
        nfcodec.verify(tiled[0], write(tmp_path / "moved.tif", read(tiled[1]), nodata=-32768, crs="EPSG:32634"))
    with pytest.raises(nfcodec.FormatError, match="3 bytes follow"):
        nfcodec.verify(tiled[0].read_bytes() + b"abc")


CLAIMS = """
import sys, nfcodec
from surgery import Parts
data = open(sys.argv[1], "rb").read()
nfcodec.decode(data)
claims = [
    lambda header: header["raster"].update(width=2**31 - 1, height=2**31 - 1),
    lambda header: header["raster"].update(width=10**6, height=10**6),
    lambda header: header["raster"].update(bands=[{}] * 70000, dimensions=3),
    lambda header: header["raster"].update(bands=[{}] * 3_000_000, dimensions=3),
    lambda header: header["raster"]["bands"][0].update(mask=2**60),
    lambda header: header["raster"].update(tags={"": {"a": "x" * 2**25}}),
    lambda header: header.update(tile=[16384, 16384]),
    lambda header: header.update(groups=[{"planes": [{}]}] * 900_000),
    lambda header: header["networks"][0].update(sizes=[41] + [2048] * 16 + [12]),
    lambda header: header["networks"][0].update(sizes=[41, 2048, 2048, 12]),
]
for claim in claims:
    parts = Parts.of(data)
    claim(parts.header)
    try:
        nfcodec.decode(bytes(parts))
    except nfcodec.FormatError:
        print("refused")
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_absurd_claims_are_refused_in_little_memory(python):
    *results, kilobytes = python(CLAIMS, VALID / "int16_lossless.nfz").split()
    assert results == ["refused"] * 10
    assert int(kilobytes) < 2**20


@pytest.mark.parametrize(
    "option", [["--grid", "1000000"], ["--grid", "9" * 25], ["--res", "1e-300"], ["--grid", "99999999999x1"]]
)
def test_an_absurd_grid_is_refused(tiled, nfz, option):
    result = nfz("decompress", tiled[0], "-o", "out.tif", *option)
    assert result.status == 2 and "too large" in result.err and not list(Path().iterdir())


def test_a_short_fuzz_with_repaired_checksums_and_checked_indices(python):
    decoded, refused = map(int, python("import fuzz; fuzz.main(4000)", NUMBA_BOUNDSCHECK="1").split()[::2])
    assert decoded > 200 and refused > 200

"""ASCII and XYZ grids as they are really saved."""

import gzip
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil

import nfcodec

HEADER = "ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\nNODATA_value -9999\n"
GRASS = "north: 2\nsouth: 0\neast: 2\nwest: 0\nrows: 2\ncols: 2\n"


def decoded(tmp_path, text, name="grid.asc", **options):
    (tmp_path / name).write_bytes(text.encode())
    return nfcodec.decode(nfcodec.compress(tmp_path / name, effort=0, **options).path)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "297.44 1.5\n-2 -9999\n",
        (HEADER + "297,44 1,5\n-2 -9999\n").upper().replace("\n", "\r\n") + "\r\n",
        (HEADER + "297.44 1.5\n-2 -9999\n").replace("\n", "\r"),
        HEADER + " 297.440002\t1.500000 -2.0E+00\n-9999.0",
        HEADER + "297.44000244140625 1.5\n-2 -9999\n",
        HEADER + "297.440000 1.500000\n-2.000000 -9999.000000\n",
    ],
)
def test_forms_of_one_grid(tmp_path, text):
    cells = decoded(tmp_path, text)
    assert cells.dtype == "float32" and cells.tolist() == [[297.44000244140625, 1.5], [-2, -9999]]


@pytest.mark.parametrize("header", [HEADER, GRASS])
@pytest.mark.parametrize("value", ["1234.56789012", "16777217.5", "3000000000", "1.23456789012e3"])
def test_digits_beyond_float32_or_int32_are_kept(tmp_path, header, value):
    assert decoded(tmp_path, f"{header}{value} 1\n2 3\n").tolist() == [[float(value), 1], [2, 3]]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 2\n3\n", "3 values, but its header says 4"),
        ("1 2 3\n4 5 6\n", "6 values"),
        ("1 NA\n3 4\n", "'NA'"),
        ("1 \N{MINUS SIGN}2.25\n3 4\n", "2.25'"),
        ("1 1,234.5\n3 4\n", "not a plain number"),
        ("1 1.2D+03\n3 4\n", "'1.2D"),
    ],
)
def test_what_gdal_would_misread_is_refused(tmp_path, body, words):
    with pytest.raises(nfcodec.NfzError, match=words):
        decoded(tmp_path, HEADER + body)


def test_xyz(tmp_path):
    text = "X Y Z\n0 1 {}\n1 1 2\n0 0 3\n1 0 4\n"
    for number, form in enumerate(
        (text.format(1.5), text.format("1,5").replace(" ", ";"), text.format(1.5).replace(" ", ","))
    ):
        assert decoded(tmp_path, form, f"{number}.xyz").tolist() == [[1.5, 2], [3, 4]]
    with pytest.raises(nfcodec.NfzError, match=r"2\.25-"):
        decoded(tmp_path, text.format("2.25-"), "bad.xyz")


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1234.56789012\n1 1 16777217\n0 0 3\n1 0 4\n",
        "0 0 3\r\n1 0 4\r\n0 1 1234.56789012\r\n1 1 16777217\r\n",
        "0 1 1234.56789012\n0 0 3\n1 1 16777217\n1 0 4\n",
        "Z;Lat;Lon\n1234,56789012;1;0\n16777217;1;1\n3;0;0\n4;0;1\n",
    ],
)
def test_an_xyz_grid_keeps_all_its_digits(tmp_path, text):
    decoded(tmp_path, text, "long.xyz")
    with nfcodec.open(tmp_path / "long.nfz") as reader:
        assert np.ravel(list(reader.sample([(0, 1), (1, 1), (0, 0), (1, 0)]))).tolist() == [
            1234.56789012,
            16777217,
            3,
            4,
        ]


def test_an_xyz_grid_with_gaps_and_more_columns(tmp_path):
    text = "x,y,z,rain\n0,1,1.23456789012,5\n1,1,2,6\n2,1,2,7\n0,0,3,8\n2,0,4,9\n"
    with pytest.raises(nfcodec.NfzError, match="2 value columns; choose one with `variable`: z, rain"):
        decoded(tmp_path, text, "two.xyz")
    for variable, cells in (("z", [[1.23456789012, 2, 2], [3, None, 4]]), ("rain", [[5, 6, 7], [8, None, 9]])):
        decoded(tmp_path, text, "two.xyz", variable=variable, overwrite=True)
        assert nfcodec.open(tmp_path / "two.nfz").read(1, masked=True).tolist() == cells


def in_zip(path):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        archive.write(path, f"in/{path.name}")
    return f"zip://{path.with_suffix('.zip')}!in/{path.name}"


def in_tar(path):
    with tarfile.open(path.with_suffix(".tgz"), "w:gz") as archive:
        archive.add(path, path.name)
    return f"/vsitar/{path.with_suffix('.tgz')}/{path.name}"


def gzipped(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    return f"{path}.gz" if path.suffix == ".xyz" else f"/vsigzip/{path}.gz"


@pytest.mark.parametrize("wrap", [in_zip, in_tar, gzipped, rasterio.open])
@pytest.mark.parametrize(
    ("suffix", "text"), [("asc", HEADER + "{} 2\n3 4\n"), ("xyz", "0 1 {}\n1 1 2\n0 0 3\n1 0 4\n")]
)
def test_a_grid_in_an_archive_is_checked_like_one_outside(tmp_path, wrap, suffix, text):
    (good := tmp_path / f"good.{suffix}").write_text(text.format("1234.56789"))
    (bad := tmp_path / f"bad.{suffix}").write_text(text.format("2.25-"))
    assert nfcodec.decode(nfcodec.compress(wrap(good), tmp_path / "a.nfz", effort=0).path)[0, 0] == 1234.56789
    with pytest.raises(nfcodec.NfzError, match=r"2\.25-"):
        nfcodec.compress(wrap(bad), tmp_path / "b.nfz")


@pytest.mark.parametrize(("value", "words"), [("1234.56789", "more digits"), ("n/a", "not a plain number")])
def test_a_grid_in_a_vrt_is_checked_too(tmp_path, value, words):
    (tmp_path / "grid.asc").write_text(f"{HEADER}1.5 {value}\n3 4\n")
    rasterio.shutil.copy(tmp_path / "grid.asc", tmp_path / "grid.vrt", driver="VRT")
    with pytest.raises(nfcodec.NfzError, match=words):
        nfcodec.compress(tmp_path / "grid.vrt")


@pytest.mark.parametrize(
    "text",
    [GRASS + "0 *\n3 4\n", GRASS + "null: *\n0 *\n3 4\n", GRASS + "null: -9\n0 -9\n3 4\n", HEADER + "0 null\n3 4\n"],
)
def test_words_for_nodata_are_nodata(tmp_path, text):
    decoded(tmp_path, text)
    assert nfcodec.open(tmp_path / "grid.nfz").read(1, masked=True).tolist() == [[0, None], [3, 4]]


def test_nan_among_integers_and_a_multiplier(tmp_path):
    assert np.isnan(decoded(tmp_path, GRASS + "multiplier: 0.1\n1 nan\n3 4\n")[0, 1])
    assert nfcodec.open(tmp_path / "grid.nfz").scales == (0.1,)

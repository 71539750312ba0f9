"""ASCII and XYZ grids as they are really saved."""

import pytest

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
    with pytest.raises(nfcodec.NfzError, match="cannot be lossless"):
        decoded(tmp_path, text.format(1234.56789012), "long.xyz")
    assert decoded(tmp_path, text.format(1234.56789012), "long.xyz", max_error=0.01)[0, 0] == pytest.approx(
        1234.57, abs=0.02
    )

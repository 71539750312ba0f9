"""The nfz command."""

import io
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from terrain import largest_error, read, terrain, write

import nfcodec


def test_the_two_commands(nfz, dem):
    result = nfz("compress", "dem.tif")
    assert result.status == 0 and "lossless" in result.out and "--max-error gives smaller files" in result.out
    assert "wrote dem.decoded.tif: 480 x 360, float32" in nfz("decompress", "dem.nfz", "--grid", 360).out
    with rasterio.open(dem) as source, rasterio.open("dem.decoded.tif") as output:
        assert (output.bounds, output.crs) == (source.bounds, source.crs)


def test_json_is_the_same_report_everywhere(nfz, dem):
    made = json.loads(nfz("compress", dem, "--max-error", 2, "--effort", 0, "-o", "a.nfz", "--json").out)
    assert made == json.loads(nfz("info", "a.nfz", "--json").out)
    assert made == json.loads(nfz("decompress", "a.nfz", "--json").out) | {"output": None}
    assert made["bytes"] == Path("a.nfz").stat().st_size
    assert made["max_error"] == largest_error(read(dem), read("a.decoded.tif")) == 2
    assert json.loads(nfz("verify", "a.nfz", "--source", dem, "--json").out)["max_error"] == 2


def test_quiet_prints_nothing_and_scales_give_physical_units(nfz, tmp_path):
    def in_centimetres(dataset):
        dataset.scales, dataset.units = [0.01], ["m"]

    write(tmp_path / "cm.tif", terrain(dtype="int16"), edit=in_centimetres)
    assert nfz("compress", "cm.tif", "--max-error", 5, "--effort", 0, "--quiet") == (0, "", "")
    assert "maximum 0.05, guaranteed at most 0.05 m" in nfz("info", "cm.nfz").out


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("compress missing.tif", 1, "missing.tif: No such file"),
        ("compress notes.txt", 1, "notes.txt as a raster"),
        ("compress dem.nfz -o again.nfz", 1, "already a .nfz"),
        ("compress dem.tif", 1, "dem.nfz exists"),
        ("compress dem.tif -o nowhere/out.nfz", 1, "cannot write nowhere/out.nfz"),
        ("compress dem.tif -o x.nfz --max-error -1", 2, "--max-error must be 0 or more"),
        ("compress dem.tif -o x.nfz --max-error nan", 2, "finite"),
        ("compress dem.tif -o x.nfz --max-error 0,5", 2, "0,5"),
        ("compress dem.tif -o x.nfz --size lots", 2, "300KB"),
        ("compress dem.tif -o x.nfz --size 9KB --rmse 1", 2, "cannot be combined"),
        ("compress dem.tif -o x.nfz --effort 7", 2, "0 to 3"),
        ("compress dem.tif -o x.nfz --sigma 3", 2, "field preset"),
        ("compress dem.tif -o x.nfz --effort 0 --width 9", 2, "needs training"),
        ("compress dem.tif -o x.nfz --preset siren --max-error 0", 2, "never lossless"),
        ("compress dem.tif -o x.nfz --preset siren --width 2048 --layers 16", 2, "at most"),
        ("compress dem.tif -o x.nfz --device abacus", 2, "abacus"),
        ("compress dem.tif -o x.nfz --nodata 0.5", 2, "int16"),
        ("compress dem.tif -o x.nfz --threads 0", 2, "threads"),
        ("compress dem.tif -o x.nfz --variable z", 1, "no variables"),
        ("compress", 2, "SRC"),
        ("decompress notes.txt", 1, "not a .nfz"),
        ("decompress missing.nfz", 1, "No such file"),
        ("decompress dem.nfz -o dem.tif", 1, "dem.tif exists"),
        ("decompress dem.nfz --grid 0", 2, "--grid"),
        ("decompress dem.nfz --grid 10 --res 3", 2, "cannot be combined"),
        ("decompress dem.nfz --bounds 0 0 1 1", 2, "outside"),
        ("decompress dem.nfz --crs mars", 2, "not a CRS"),
        ("decompress dem.nfz --driver Crayon", 2, "Crayon"),
        ("decompress dem.nfz -o out.unknown", 2, "--driver"),
        ("decompress dem.nfz --co tiled", 2, "KEY=VALUE"),
        ("info dem.tif", 1, "not a .nfz"),
        ("compare dem.tif dem.nfz --plot out.doc", 2, ".png"),
        ("sample dem.nfz 1,2,3", 2, "not a point"),
        ("squash dem.tif", 2, "squash"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(nfz, dem, arguments, status, words):
    nfcodec.compress(dem, effort=0)
    Path("notes.txt").write_text("not a raster")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = nfz(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (status, "", 1)
    assert words in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_awkward_names(nfz, tmp_path):
    write(tmp_path / "H\N{LATIN SMALL LETTER O WITH DIAERESIS}he \x1b[31m v1.2.TIF", cells := terrain())
    result = nfz("compress", next(tmp_path.iterdir()).name, "--effort", 0)
    assert "H\N{LATIN SMALL LETTER O WITH DIAERESIS}he \\x1b[31m v1.2.nfz" in result.out
    packed = next(tmp_path.glob("*.nfz")).rename("A B.NFZ")
    assert nfz("decompress", packed, "-o", "out dir/").status == 0
    assert np.array_equal(read("out dir/A B.decoded.tif"), cells)


def test_the_library_names_keywords_and_the_command_flags(nfz, dem):
    with pytest.raises(nfcodec.OptionError, match=r"^`max_error` and `size` cannot be combined"):
        nfcodec.compress(dem, max_error=1, size=900)
    assert "--max-error and --size cannot be combined" in nfz("compress", dem, "--max-error=1", "--size=900").err
    assert "`no such file`" in nfz("info", "`no such file`").err
    shown = nfz("compress", "--help").out
    assert all(f"--{name.replace('_', '-')} " in shown for name in nfcodec.Options.__annotations__) and "`" not in shown


def test_a_terminal_gets_a_progress_bar_with_the_error(dem):
    terminal, child = pty.openpty()
    command = [Path(sys.executable).with_name("nfz"), "compress", dem, "--preset=relu", "--width=32", "--steps=400"]
    with subprocess.Popen(
        command, stderr=child, stdout=subprocess.DEVNULL, env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    ) as process:
        os.close(child)
        shown = b""
        while b"error" not in shown:
            shown += os.read(terminal, 1000)
        process.terminate()
    os.close(terminal)
    assert b"training" in shown and b"%|" in shown


POINTS = {
    "plain": "500015,5099985\n500025.5,5099975\n",
    "spreadsheet": '\ufeff"name","Northing","Easting"\r\n"a, b",5099985,500015\r\n,,\r\nc,5099975,500025.5\r\n',
    "semicolons": "Survey 2020\n\nx;y\n500015;5099985\n500025,5;5099975\n",
    "tabs": "POINT_X\tPOINT_Y\n500015\t5099985\n500025,5\t5099975",
    "spaces": "# comment\n  500015   5099985\n5.000255e5 5099975\n",
    "quoted commas": 'x,y\n500015,5099985\n"500025,5",5099975\n',
}


def sample(nfz, monkeypatch, path, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    return nfz("sample", path)


@pytest.mark.parametrize("form", POINTS)
def test_points_as_they_are_saved(nfz, monkeypatch, tiled, form):
    typed = nfz("sample", tiled[0], "500015,5099985", "500025.5,", "5099975")
    assert typed.out.splitlines()[:2] == ["x,y,value", f"500015.0,5099985.0,{read(tiled[1])[1, 1]}.0"]
    assert sample(nfz, monkeypatch, tiled[0], POINTS[form]) == typed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n3,5,4,5\n", "line 2: found 4 values"),
        ("x,y\n1,2\n3,5,4\n", "line 3"),
        ("x,y\n1,n/a\n", "line 2: 'n/a'"),
        ('x,y\n"500,015",7\n', "thousands separator"),
        ("x,y,lon,lat\n1,2,3,4\n", "several columns"),
        ("", "no points"),
        ("#DIV/0!,2\n3,4\n", "line 1"),
        ("first;second\n3;4\n", "which column is X"),
    ],
)
def test_unclear_points_name_the_cause(nfz, monkeypatch, tiled, text, words):
    result = sample(nfz, monkeypatch, tiled[0], text)
    assert result.status == 1 and words in result.err


def test_negative_and_outside_points(nfz, tiled):
    assert nfz("sample", tiled[0], "-3.5,-4").out == "x,y,value\n-3.5,-4.0,\n"
    (point,) = json.loads(nfz("sample", tiled[0], "15.01,46.04", "--crs", "EPSG:4326", "--json").out)
    assert 0 < point["values"][0] < 1000


def test_a_field_shows_its_error_between_cells_and_its_rounding_in_every_report(nfz, dem):
    for command in (
        ["compress", dem, "--preset=siren", "--steps=20", "--width=8"],
        ["info", "dem.nfz"],
        ["decompress", "dem.nfz"],
    ):
        shown = nfz(*command).out
        assert "between cells: RMSE" in shown and "this sine network" in shown and shown.count("output moves") == 3

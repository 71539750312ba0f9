"""Passwords and tokens stay out of everything that is shown or written."""

import traceback
from pathlib import Path

import pytest
import xarray
from serving import serving_folder

import nfcodec


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:SECRET@host/a.tif?sig=TOKEN&b=2", "https://host/a.tif"),
        ("cannot read http://me:SE/CR@ET@host/a.tif?TOKEN: 404", "cannot read http://host/a.tif: 404"),
        ("/vsizip//vsicurl/https://host/a.zip?sig=TOKEN", "/vsizip//vsicurl/https://host/a.zip"),
        (
            "/vsicurl?header.Key=SECRET&url=https%3A%2F%2Fme%3ASECRET%40host%2Fa.tif%3Fs%3DT",
            "/vsicurl/https://host/a.tif",
        ),
        ('NETCDF:"/vsicurl/https://host/a.nc?sig=TOKEN":t2m', 'NETCDF:"/vsicurl/https://host/a.nc":t2m'),
        ("zip://a.nfz::https://me:SECRET@host/all.zip?sig=TOKEN", "zip://a.nfz::https://host/all.zip"),
        ("a.tif?sig=TOKEN, band 1: failed", "a.tif, band 1: failed"),
        ("http://host/a.tif?sig=TO/KEN123: KEN123, band 1", "http://host/a.tif: , band 1"),
        ("PG:host=db password=SECRET table=dem", "PG:host=db  table=dem"),
        ('https://host/a.nfz?as=a "b::c"&Signature=TOKEN', "https://host/a.nfz"),
        ("https://me:SE@CR/ET@host/a.nfz#access_token=TOKEN", "https://host/a.nfz"),
        ("/vsicurl?header.Authorization=Bearer SECRET&url=https://host/a.tif", "/vsicurl/https://host/a.tif"),
        ("http://host:8080/tiles/a@2x.tif", None),
        ("C:/me@home/what?.tif is cut short; is the disk full?", None),
    ],
)
def test_redact(text, shown):
    assert nfcodec.redact(text) == (shown or text)


def test_no_command_shows_or_writes_them(nfz, dem, tmp_path_factory):
    nfcodec.compress(dem, effort=0, max_error=2)
    packed = dem.with_suffix(".nfz").read_bytes()
    files = {"far.tif": dem.read_bytes(), "far.nfz": packed, "cut.tif": dem.read_bytes()[:9000]}
    folder = tmp_path_factory.mktemp("served")
    for name, data in (files | {"bad.nfz": packed[:-9] + bytes(9)}).items():
        (folder / name).write_bytes(data)
    with serving_folder(folder) as root:

        def url(name):
            return f"{root.replace('//', '//me:SECRET@')}/{name}?sig=TOKEN"

        for status, *command in (
            (0, "compress", url("far.tif"), "--effort=0"),
            (1, "compress", url("far.tif"), url("cut.tif"), url("none.tif"), "-o", "out", "--effort=0"),
            (0, "decompress", url("far.nfz"), "--like", url("far.tif")),
            (0, "info", url("far.nfz")),
            (2, "qgis-plugin", url("far.nfz")),
            (0, "verify", url("far.nfz"), "--source", url("far.tif")),
            (1, "verify", url("bad.nfz")),
            (0, "compare", url("far.tif"), url("far.nfz"), "--plot", "compare.svg"),
            (0, "sweep", url("far.tif"), "--effort=0", "--plot", "sweep.svg"),
            (1, "compress", dem, "-o", url("out.nfz")),
        ):
            for form in ([], ["--json"]):
                again = ["--overwrite"] if command[0] not in ("info", "verify") else []
                result = nfz(*command, *form, *again)
                assert result.status == status, result.err
                assert "SECRET" not in result.out + result.err and "TOKEN" not in result.out + result.err
        assert "TOKEN" not in str(xarray.open_dataset(url("far.nfz"), engine="nfcodec").encoding)
        for name in ("cut.tif", "none.tif", "far.nfz"):
            with pytest.raises(nfcodec.NfzError) as caught:
                nfcodec.compress(url(name), "never.nfz")
            assert "TOKEN" not in "".join(traceback.format_exception(caught.value))
    written = b"".join(bytes(path) + path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert b"far.tif" in written and b"SECRET" not in written and b"TOKEN" not in written

"""Promise 3, on the way in: everything in a source is kept, or refused by name."""

import os
import shutil
import struct
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from PIL import Image
from serving import serving_folder
from surgery import Parts
from terrain import picture, read, terrain, write

import nfcodec

DEM = terrain((40, 50), "int16")


def with_pages(path):
    for page in range(3):
        write(path, DEM + page, append_subdataset="yes" if page else "no")
    return path


def test_the_pages_of_a_tiff_are_named_and_can_be_chosen(tmp_path):
    source = with_pages(tmp_path / "a:b.tif")
    with zipfile.ZipFile(tmp_path / "pages.zip", "w") as archive:
        archive.write(source, "pages.tif")
    with rasterio.open(source) as dataset:
        for given in (source, dataset, f"zip://{tmp_path}/pages.zip!pages.tif"):
            with pytest.raises(nfcodec.NfzError, match="has 3 pages; choose one with `variable`: 1, 2, 3"):
                nfcodec.compress(given, tmp_path / "all.nfz")
            for page in (1, "3"):
                packed = nfcodec.compress(given, tmp_path / "one.nfz", variable=page, effort=0, overwrite=True).path
                assert np.array_equal(nfcodec.decode(packed), DEM + int(page) - 1)
                assert nfcodec.verify(packed, given).ok


def test_overviews_and_masks_are_not_pages(tmp_path):
    def extras(dataset):
        dataset.write_mask(DEM > 500)
        dataset.build_overviews([2, 4])

    assert nfcodec.compress(write(tmp_path / "cog.tif", DEM, edit=extras), effort=0).count == 1


def test_latin_1_comes_back_as_the_same_text(tmp_path):
    def describe(dataset):
        dataset.units, dataset.descriptions = ["HQQhe"], ["HQQhe"]
        dataset.update_tags(NOTE="HQQhe", CLEAN="\N{SNOWMAN}")
        dataset.update_tags(1, ns="sensor", NOTE="HQQhe")
        dataset.update_tags(ns="xml:XMP", **{"<a b": '"c">HQQhe</a>'})

    crs = rasterio.crs.CRS.from_string("+proj=tmerc +lon_0=3 +R=6378000").to_wkt().replace("unknown", "HQQhe", 1)
    source = write(tmp_path / "old.tif", DEM, edit=describe, crs=crs)
    source.write_bytes(source.read_bytes().replace(b"HQQhe", "H\xf6hen".encode("latin-1")))
    with rasterio.open(nfcodec.decompress(nfcodec.compress(source, effort=0).path).output["path"]) as output:
        texts = [*output.units, *output.descriptions, output.tags()["NOTE"], output.tags(1, ns="sensor")["NOTE"]]
        assert texts == ["H\xf6hen"] * 4 and output.tags()["CLEAN"] == "\N{SNOWMAN}"
        assert "H\xf6hen" in output.crs.to_wkt() and "H\xf6hen" in output.tags(ns="xml:XMP")["xml:XMP"]


def rewrite_in_place(source):
    times = source.stat()
    with rasterio.open(source, "r+") as dataset:
        dataset.write(dataset.read() + 1)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.parametrize("change", [rewrite_in_place, lambda source: write(source, DEM[::-1]), Path.unlink])
def test_a_source_that_changes_during_the_run_gives_no_file(dem, change, through_vrt):
    rasterio.shutil.copy(dem, vrt := dem.with_suffix(".vrt"), driver="VRT")
    with pytest.raises(nfcodec.NfzError, match=r"dem\.tif changed while it was being read"):
        nfcodec.compress(
            vrt if through_vrt else dem, effort=0, progress=lambda stage, *_: stage == "encoding" and change(dem)
        )
    assert not dem.with_suffix(".nfz").exists()


def test_a_remote_source_that_changes_gives_no_file(dem, tmp_path):
    with serving_folder(tmp_path) as root, pytest.raises(nfcodec.NfzError, match="changed while"):
        nfcodec.compress(f"{root}/dem.tif", tmp_path, effort=0, progress=lambda *_: rewrite_in_place(dem))


@pytest.mark.parametrize("output", ["out", "out.nfz"])
@pytest.mark.parametrize(
    ("made", "asked", "words"),
    [
        ("--max-error 5", "--max-error 5", None),
        ("--max-error 5", "--max-error 9", None),
        ("", "--rmse 1 --sea-level 500", None),
        ("--rmse 2", "--rmse 2", None),
        ("--max-error 5", "--max-error 2", "its bound is 5"),
        ("--max-error 5", "", "not lossless"),
        ("--rmse 2", "--max-error 90", "no bound"),
        ("--rmse 4", "--rmse 1", "its RMSE is"),
        ("", "--size 1KB", "it takes"),
        ("", "--variable 2", "holds the variable 1"),
        ("", "--nodata 500", "another --nodata"),
        ("--max-error 5", "--max-error 5 --sea-level 500", "another --sea-level"),
    ],
)
def test_skip_existing_skips_only_what_was_asked_for(nfz, output, made, asked, words):
    with_pages(Path("in.tif"))
    command = ["compress", "in.tif", "-o", output, "--effort=0", "--skip-existing", "--variable=1"]
    assert nfz(*command, *made.split()).status == 0
    result = nfz(*command, *asked.split())
    assert (result.status, "already there" in result.out, (words or "") in result.err) == (bool(words), not words, True)


def test_skip_existing_notices_another_source_but_not_a_copy(dem, tmp_path):
    (tmp_path / "other").mkdir()
    older = write(tmp_path / "other" / dem.name, read(dem) + 1, nodata=-32768)
    nfcodec.compress(dem, effort=0)
    dem.write_bytes(dem.read_bytes())
    assert nfcodec.compress_many([dem], skip_existing=True)[0].skipped
    with rasterio.open(dem, "r+") as dataset:
        dataset.scales = [2]
    for source in (dem, older):
        assert "does not match" in str(nfcodec.compress_many([source], tmp_path, skip_existing=True)[0].error)


def test_a_file_that_grew_says_so(nfz):
    rasterio.shutil.copy(write(Path("a.tif"), picture((200, 200)), crs=None, transform=None), "b.jpg", driver="JPEG")
    growth = f"larger than its source, which takes {Path('b.jpg').stat().st_size:,} bytes"
    assert growth in nfz("compress", "b.jpg", "--effort=0").out
    assert nfz("compress", "a.tif", "b.jpg", "-o", "out", "--effort=0").out.count("larger than") == 1


def test_a_reader_is_a_source(tmp_path):
    source = write(tmp_path / "a.tif", picture(), edit=lambda dataset: dataset.write_mask(picture()[0] > 100))
    with nfcodec.open(nfcodec.compress(source, effort=0).path) as reader:
        assert nfcodec.verify(nfcodec.compress(reader, tmp_path / "b.nfz", effort=0).path, source).max_error == 0
        with pytest.raises(nfcodec.NfzError, match="is an input"):
            nfcodec.compress(reader, overwrite=True)


@pytest.mark.parametrize(
    ("driver", "name"), [("ENVI", "a.dat"), ("ISIS3", "a.lbl"), ("VRT", "a.vrt"), ("Zarr", "a.zarr")]
)
def test_no_local_path_goes_into_a_nfz(dem, tmp_path, driver, name):
    (folder := tmp_path / "private").mkdir()
    options = {"add_gdal_history": "no"} if driver == "ISIS3" else {}
    rasterio.shutil.copy(shutil.copy(dem, folder), folder / name, driver=driver, **options)
    packed = nfcodec.compress(folder / name, tmp_path / "out.nfz", effort=0).path
    assert "private" not in str(Parts.of(Path(packed).read_bytes()).header)


ODD_TRANSFORMS = [(0, 0, 5, 0, 0, 7), (1, 0, 5, 0, 0, 7), (1e308, 0, 5, 0, -1e308, 7), (1, 0, 1e30, 0, -1, 7)]


@pytest.mark.parametrize("transform", ODD_TRANSFORMS)
def test_a_transform_that_places_nothing_is_refused(tmp_path, dem, transform):
    with pytest.raises(nfcodec.NfzError, match="zero, huge or not finite"):
        nfcodec.compress(write(tmp_path / "odd.tif", DEM, transform=Affine(*transform)))
    # A file that has one all the same still gives up its cells.
    parts = Parts.of(Path(nfcodec.compress(dem, effort=0).path).read_bytes())
    parts.header["raster"]["transform"] = transform
    assert np.array_equal(read(nfcodec.decompress(bytes(parts), tmp_path / "out.tif").output["path"]), read(dem))
    reader = nfcodec.open(bytes(parts))
    uses = [lambda: reader.index(1, 1), lambda: reader.interpolate(1, 1), lambda: reader.window(0, 0, 1, 1)]
    for options in ({"grid": 9}, {"res": 9}, {"crs": "EPSG:3857"}, {"like": dem}):
        uses.append(lambda options=options: nfcodec.decompress(bytes(parts), tmp_path / "no.tif", **options))
    for use in uses:
        with pytest.raises(nfcodec.NfzError, match="zero, huge or not finite"):
            use()


def test_empty_rpcs_are_refused(tmp_path, dem):
    empty = dict.fromkeys(["LINE_OFF", "SAMP_OFF", "LINE_SCALE", "SAMP_SCALE"], "")
    parts = Parts.of(Path(nfcodec.compress(dem, effort=0).path).read_bytes())
    parts.header["raster"]["tags"]["RPC"] = empty
    Path(f"{dem}.aux.xml").write_text(
        '<PAMDataset><Metadata domain="RPC"><MDI key="LINE_OFF">1</MDI></Metadata></PAMDataset>'
    )
    for use in (
        lambda: nfcodec.open(bytes(parts)).rpcs,
        lambda: nfcodec.decompress(bytes(parts), tmp_path / "out.tif", grid=9),
        lambda: nfcodec.decompress(bytes(parts), tmp_path / "out.tif"),
        lambda: nfcodec.compress(dem, overwrite=True),
    ):
        with pytest.raises(nfcodec.NfzError, match="RPCs that are empty or incomplete"):
            use()


def test_a_replaced_remote_source_is_read_anew_and_its_size_is_known(dem, tmp_path):
    rasterio.shutil.copy(write(tmp_path / "a.tif", picture((200, 200))), tmp_path / "b.jpg", driver="JPEG")
    with serving_folder(tmp_path) as root:
        for _ in range(2):
            rewrite_in_place(dem)
            report = nfcodec.compress(f"{root}/dem.tif", tmp_path, effort=0, overwrite=True)
            assert np.array_equal(nfcodec.decode(report.path), read(dem))
        assert "larger than its source" in nfcodec.compress(f"{root}/b.jpg", tmp_path, effort=0).advice


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_an_animation_is_refused(tmp_path, suffix):
    frames = [Image.fromarray(band) for band in picture()]
    frames[0].save(source := tmp_path / f"a.{suffix}", save_all=True, append_images=frames[1:], loop=0)
    with pytest.raises(nfcodec.NfzError, match="is animated"):
        nfcodec.compress(source)


def test_the_attribute_table_of_arcgis_is_kept(tmp_path):
    source = write(tmp_path / "cover.tif", DEM // 100)
    columns = [struct.pack("<11sc4xBB14x", *column, 0) for column in ((b"Value", b"N", 2), (b"Cover", b"C", 5))]
    Path(f"{source}.vat.dbf").write_bytes(
        struct.pack("<4xIHH20x", 2, 97, 8) + b"".join(columns) + b"\r  4 fen   5Wald "
    )
    report = nfcodec.compress(source, max_error=2, effort=0)
    nfcodec.decompress(report.path, tmp_path / "out.tif")
    rows = ElementTree.parse(tmp_path / "out.tif.aux.xml").iter("Row")
    assert report.lossless and [[cell.text for cell in row] for row in rows] == [["4", "fen"], ["5", "Wald"]]


def test_the_callers_floating_point_traps_change_nothing():
    with np.errstate(all="raise"):
        trapped = nfcodec.encode(terrain(), max_error=1, effort=0, weights="float16")
    assert trapped == nfcodec.encode(terrain(), max_error=1, effort=0, weights="float16")

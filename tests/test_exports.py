"""Promise 3, on the way out: an export means what the source meant, or is refused by name."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from terrain import picture, read, terrain, write

import nfcodec

DEM = terrain((40, 50), "int16")
GCPS = [GroundControlPoint(0, 0, 1, 2), GroundControlPoint(0, 50, 3, 2), GroundControlPoint(40, 0, 1, 1)]
CLASSES = np.random.default_rng(0).choice(np.array([10, 20, 90], "uint8"), (600, 600))
TABLE = (
    '<FieldDefn index="0"><Name>kind</Name><Type>2</Type><Usage>2</Usage></FieldDefn><Row index="0"><F>fen</F></Row>'
)
FORMATS = ["tif", "gpkg", "sdat", "asc", "bil", "img", "nc", "rst", "xyz", "zarr", "pix", "ers", "jp2"]

pytestmark = pytest.mark.usefixtures("nfz")  # For its working folder.


def exported(cells, name="out.tif", profile=(), bound=None, **options):
    nfcodec.compress(write(Path("in.tif"), cells, **dict(profile)), effort=0, max_error=bound, overwrite=True)
    nfcodec.decompress("in.nfz", name, overwrite=True, **options)
    return rasterio.open(name)


def scaled(dataset):
    dataset.scales, dataset.offsets = [0.01] * dataset.count, [-7] * dataset.count


@pytest.mark.parametrize("suffix", FORMATS)
def test_scale_and_offset_are_kept_or_named(suffix):
    if suffix == "gpkg":
        with pytest.raises(nfcodec.NfzError, match="did not keep the scale and offset"):
            exported(DEM, f"out.{suffix}", {"edit": scaled})
    else:
        output = exported(DEM, f"out.{suffix}", {"edit": scaled})
        assert (output.scales, output.offsets) == ((0.01,), (-7,))


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_vertical_datum_is_kept_or_named(suffix):
    try:
        assert "Normaal" in exported(DEM, f"out.{suffix}", {"crs": "EPSG:7415"}).crs.to_wkt().replace("_", " ")
    except nfcodec.NfzError as error:
        assert suffix not in ("tif", "gpkg", "nc") and "vertical datum, Normaal Amsterdams Peil" in str(error)
        output = exported(DEM, f"out.{suffix}", {"crs": "EPSG:7415"}, crs="EPSG:28992")
        assert suffix == "jp2" or np.array_equal(output.read(1), DEM)


def test_reprojection_says_what_the_heights_are():
    assert (
        "Normaal Amsterdams"
        in exported(DEM, profile={"crs": "EPSG:32633+5709"}, crs="EPSG:3857").tags()["VERTICAL_DATUM"]
    )


@pytest.mark.parametrize("driver", ["GTiff", "COG", "HFA"])
def test_the_gcps_of_a_point_raster_stay_put(driver):
    profile = {
        "transform": None,
        "crs": "EPSG:4326",
        "gcps": GCPS,
        "edit": lambda d: d.update_tags(AREA_OR_POINT="Point"),
    }
    output = exported(DEM, "out.any", profile, driver=driver)
    before, after = ([(point.row, point.col) for point in own.gcps[0]] for own in (rasterio.open("in.tif"), output))
    assert after == before and output.tags()["AREA_OR_POINT"] == "Point"


def test_gcps_that_moved_are_noticed(monkeypatch):
    monkeypatch.setattr("nfcodec.gdal.geotiff._point_gcp_drift", lambda: 0.5)
    with pytest.raises(nfcodec.NfzError, match="did not keep the GCPs"):
        test_the_gcps_of_a_point_raster_stay_put("GTiff")


def test_gcps_beside_a_transform_go_into_tags():
    point = '<GCP Id="a" Pixel="1" Line="2" X="3" Y="4"/>'
    place = f'<GeoTransform>5,1,0,9,0,-1</GeoTransform><GCPList Projection="EPSG:4326">{point}</GCPList>'
    Path("in.vrt").write_text(
        f'<VRTDataset rasterXSize="5" rasterYSize="4">{place}<VRTRasterBand band="1"/></VRTDataset>'
    )
    with rasterio.open(nfcodec.decompress(nfcodec.compress("in.vrt").path).output["path"]) as output:
        assert output.tags(ns="GCPS")["1"] == '{"row":2.0,"col":1.0,"x":3.0,"y":4.0,"z":0.0,"id":"a"}'


@pytest.mark.parametrize(
    ("name", "options"),
    [("out.asc", {}), ("out.bil", {}), ("out.png", {"WORLDFILE": "YES"}), ("out.tif", {"TFW": "YES"})],
)
def test_old_sidecars_do_not_outlive_their_raster(name, options):
    exported(DEM.astype("uint16"), name, co=options)
    placed = name in ("out.asc", "out.bil")
    output = exported(DEM.astype("uint16"), name, {"crs": None} | ({} if placed else {"transform": None}))
    assert output.crs is None and (placed or output.transform.is_identity)
    assert not {path.suffix for path in Path().iterdir()} & {".prj", ".wld", ".tfw"}


def test_a_stray_sidecar_needs_overwrite_and_another_datasets_is_kept():
    exported(DEM, "out.bil")
    nfcodec.compress(write(Path("in.tif"), DEM, crs=None), effort=0, overwrite=True)
    with pytest.raises(nfcodec.NfzError, match=r"out\.prj belongs to out\.bil"):
        nfcodec.decompress("in.nfz", "out.asc", overwrite=True)
    Path("out.bil").unlink()
    with pytest.raises(nfcodec.NfzError, match=r"out\.prj exists"):
        nfcodec.decompress("in.nfz", "out.asc")


@pytest.mark.parametrize("crs", [None, "EPSG:3857"])
def test_a_failed_rename_leaves_the_old_raster_with_its_sidecars(monkeypatch, crs):
    exported(DEM, "out.asc")
    before, replace = {path: path.read_bytes() for path in Path().glob("out.*")}, os.replace

    def locked(source, target):
        if Path(target).name == "out.asc":
            raise PermissionError(13, "It is open in another program")
        replace(source, target)

    monkeypatch.setattr(os, "replace", locked)
    with pytest.raises(nfcodec.NfzError, match="open in another program"):
        exported(DEM, "out.asc", {"crs": crs})
    assert {path: path.read_bytes() for path in Path().glob("out.*")} == before


@pytest.mark.parametrize("name", [*(f"out.{suffix}" for suffix in FORMATS), "out.dat"])
def test_no_path_goes_into_an_output(tmp_path, name):
    exported(DEM, tmp_path / name, driver="ENVI" if name == "out.dat" else None)
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b".nfz-" not in written and bytes(tmp_path)[:12] not in written


@pytest.mark.parametrize("options", [{}, {"grid": 32}, {"crs": "EPSG:4326"}])
@pytest.mark.parametrize("nodata", [0, None])
@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
def test_an_rgb_scene_becomes_a_picture(name, nodata, options):
    cells = picture()
    cells[:, :10] = cells[0, 30, 30] = 0
    output = exported(cells, name, {"nodata": nodata}, **options)
    reference = exported(cells, "reference.tif", {"nodata": nodata}, dtype="uint8", **options)
    valid = reference.read_masks().any(axis=0)
    assert output.dtypes == ("uint8",) * 3 and np.array_equal(output.dataset_mask() > 0, valid)
    assert np.abs(output.read().astype(int) - reference.read())[:, valid].mean() <= (0 if name == "out.png" else 8)


def test_a_cog_is_compressed_like_a_geotiff_and_has_every_tag():
    def tagged(dataset):
        dataset.update_tags(ns="survey", year="2020")
        dataset.update_tags(1, ns="sensor", gain="3")

    cog = exported(terrain(), "cog.tif", {"edit": tagged}, driver="COG")
    assert (cog.tags(ns="survey"), cog.tags(1, ns="sensor")) == ({"year": "2020"}, {"gain": "3"})
    assert cog.tags(ns="IMAGE_STRUCTURE") == exported(terrain()).tags(ns="IMAGE_STRUCTURE") | {"LAYOUT": "COG"}


@pytest.mark.parametrize("cells", [DEM, picture(), picture() * np.uint8([[[1]], [[0]], [[1]]])])
def test_zarr_is_written_and_replaced_whole(cells):
    exported(terrain((600, 600)), "out.zarr", driver="Zarr")
    output = exported(cells, "out.zarr", {"nodata": 7, "edit": scaled})
    assert np.array_equal(output.read().squeeze(), cells) and (output.nodata, output.scales[-1]) == (7, 0.01)
    assert not list(Path("out.zarr").rglob("1.1"))
    with pytest.raises(nfcodec.NfzError, match=r"out\.zarr exists"):
        nfcodec.decompress("in.nfz", "out.zarr")


@pytest.mark.parametrize("suffix", ["tif", "asc", "nc", "gpkg", "xyz"])
def test_a_decoded_lossy_file_says_so_and_losses_add_up(nfz, suffix):
    exported(DEM, f"out.{suffix}", bound=3)
    assert "already off by up to 3" in nfz("compress", f"out.{suffix}", "--effort=0").out
    assert nfcodec.compress(f"out.{suffix}", "again.nfz", max_error=2, effort=0).earlier_loss == 3
    with rasterio.open("again.nfz", opener=nfcodec.opener) as dataset:
        assert dataset.tags()["NFZ_MAX_ERROR"] == ("3" if nfcodec.info("again.nfz").lossless else "5")
    assert "NFZ_MAX_ERROR" not in exported(DEM).tags()


FULL_DISK = """
import resource, signal, sys
from nfcodec.cli.main import run
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in (20_000, 200_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name in sys.argv[1:]:
        assert run(["decompress", "in.nfz", "-o", *name.split()]) == 1, name
"""


def test_a_full_disk_is_one_line_in_every_format():
    # The GeoTIFF in between fits under the second limit, and no output does.
    exported(np.indices((700, 700), "float32")[0] * np.float32(1.37))
    names = [f"full.{suffix}" for suffix in ("asc", "bil", "img", "nc", "xyz", "sdat", "rst", "pix")]
    names += [f"full.tif --driver {driver} --co COMPRESS=NONE" for driver in ("GTiff", "COG")]
    done = subprocess.run([sys.executable, "-c", FULL_DISK, *names], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    starts = [f"nfz: error: cannot write {name.split()[0]}" for name in names] * 2
    assert (done.returncode, [":".join(line.split(":")[:3]) for line in lines]) == (0, starts)
    assert all(line.endswith("File too large") for line in lines[: len(names)])
    assert sorted(path.name for path in Path().iterdir()) == ["in.nfz", "in.tif", "out.tif"]


def describe_band(xml):
    Path("in.tif.aux.xml").write_text(f'<PAMDataset><PAMRasterBand band="1">{xml}</PAMRasterBand></PAMDataset>')


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    "xml",
    [
        "<CategoryNames><Category>water</Category></CategoryNames>",
        f'<GDALRasterAttributeTable tableType="thematic">{TABLE}</GDALRasterAttributeTable>',
        '<Metadata><MDI key="flag_meanings">water forest town</MDI></Metadata>',
    ],
)
def test_classes_stay_classes(xml, dtype):
    write(Path("in.tif"), CLASSES.astype(dtype))
    describe_band(xml)
    assert nfcodec.compress("in.tif", effort=0, max_error=30).lossless
    with nfcodec.open("in.nfz") as reader:
        found = [
            reader.read(out_shape=(77, 77), resampling="average"),
            reader.interpolate(*reader.transform @ (9, 9.3)),
        ]
    for options in ({"grid": 17}, {"grid": 700}, {"crs": "EPSG:3857"}, {"driver": "COG"}):
        found.append(read(nfcodec.decompress("in.nfz", overwrite=True, **options).output["path"], True).compressed())
    with rasterio.open("in.decoded.tif", overview_level=0) as overview:
        found.append(overview.read())
    assert all(np.isin(cells, [10, 20, 90]).all() for cells in found)


def test_a_table_that_is_not_thematic_leaves_a_band_continuous():
    write(Path("in.tif"), DEM)
    describe_band(f'<GDALRasterAttributeTable tableType="athematic">{TABLE}</GDALRasterAttributeTable>')
    assert nfcodec.compress("in.tif", effort=0, max_error=30).max_error > 0


@pytest.mark.parametrize(("name", "driver"), [("in.bil", "EHdr"), ("in.dat", "ENVI")])
def test_raw_cells_are_replaced_beside_their_nfz_and_an_old_header(name, driver):
    exported(DEM, name, driver=driver, co={"SUFFIX": "ADD"} if driver == "ENVI" else {})
    assert exported(DEM, name, driver=driver, grid=20).res == (20, 20)
    assert exported(DEM, name, driver=driver, grid=8).res == (50, 50)


def test_a_picture_is_not_clipped_and_its_alpha_is_a_jpegs_mask():
    with pytest.raises(nfcodec.NfzError, match="uint16"):
        exported(picture().astype("uint16") * 99, "out.jpg")
    cells = np.concatenate([picture(), (picture()[:1] > 100) * np.uint8(255)])
    output = exported(cells, "out.jpg", {"photometric": "rgb", "alpha": "yes"})
    assert output.count == 3 and np.array_equal(output.dataset_mask(), cells[3])


@pytest.mark.parametrize(
    ("options", "total"), [({"dtype": "int16"}, "5.5"), ({"co": {"COMPRESS": "LERC", "MAX_Z_ERROR": 10}}, "15")]
)
def test_what_an_export_adds_to_the_loss_is_counted(options, total):
    output = exported(terrain(), bound=5, **options)
    assert output.tags()["NFZ_MAX_ERROR"] == total and 5 < np.abs(output.read(1) - terrain()).max() <= float(total)

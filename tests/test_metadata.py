"""Promise 3: masks, nodata, georeferencing and metadata come back, as seen by reopening the output."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer
from scipy.io import netcdf_file
from terrain import globe, largest_error, picture, read, terrain, write

import nfcodec
from nfcodec.gdal.hidden_facts import hidden_facts

DEM = terrain((40, 50), "int16")
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><a>b &amp; c</a></x:xmpmeta>'
GCPS = [
    GroundControlPoint(row, column, 10 + column / 100, 50 - row / 100, 3) for row, column in ((0, 0), (0, 50), (40, 0))
]
LINEAR = {"line_num_coeff": [0, 0, -1] + [0] * 17, "samp_num_coeff": [0, 1] + [0] * 18}
RPCS = RPC(0, 500, 50, 0.1, [1] + [0] * 19, line_off=20, line_scale=20, long_off=10, long_scale=0.1,
           samp_den_coeff=[1] + [0] * 19, samp_off=25, samp_scale=25, **LINEAR)  # fmt: skip
UNPLACED = {"crs": None, "transform": None}


def facts(dataset):
    bands = range(dataset.count + 1)
    namespaces = [{None, *dataset.tag_namespaces(band)} - {"IMAGE_STRUCTURE", "DERIVED_SUBDATASETS"} for band in bands]
    names = (
        "shape",
        "dtypes",
        "transform",
        "colorinterp",
        "scales",
        "offsets",
        "units",
        "descriptions",
        "mask_flag_enums",
    )
    return {name: getattr(dataset, name) for name in names} | {
        "crs": dataset.crs and dataset.crs.to_wkt(),
        "nodata": [None if value is None else repr(float(value)) for value in dataset.nodatavals],
        "tags": [{name: dataset.tags(band, ns=name) for name in namespaces[band]} for band in bands],
        "gcps": ([(p.row, p.col, p.x, p.y, p.z) for p in dataset.gcps[0]], dataset.gcps[1]),
        "rpcs": dataset.rpcs,
        "bounds": tuple(dataset.bounds),
        "palette": dataset.colorinterp[0] == ColorInterp.palette and dataset.colormap(1),
        "valid": (dataset.read_masks() > 0).tobytes(),
        "cells": dataset.read().tobytes(),
    }


def describe(dataset):
    dataset.scales, dataset.offsets = [0.01, 2], [-5, 0]
    dataset.units, dataset.descriptions = (
        ["m", "\N{DEGREE SIGN}C"],
        ["H\N{LATIN SMALL LETTER O WITH DIAERESIS}he", "<b>&"],
    )
    dataset.update_tags(TIFFTAG_COPYRIGHT="me", note='a="b" <c> &amp;\nnext', AREA_OR_POINT="Point")
    dataset.update_tags(ns="survey", year="2020")
    dataset.update_tags(2, ns="sensor", gain="3")
    dataset.update_tags(ns="xml:XMP", **dict([XMP.split("=", 1)]))


def with_alpha():
    return np.concatenate([picture(), terrain((64, 80), "uint8", base=150, relief=200)[None]])


def holed(value, dtype):
    return np.where(DEM < 450, value, DEM).astype(dtype)


CASES = {
    "compound crs": (DEM, {"crs": "EPSG:7415"}),
    "3d crs": (DEM, {"crs": "EPSG:4979", "transform": Affine(0.1, 0, 3, 0, -0.1, 50)}),
    "moon from 0 to 360": (DEM, {"crs": "IAU_2015:30100", "transform": Affine(7.2, 0, 0, 0, -4.5, 90)}),
    "custom crs": (DEM, {"crs": "+proj=laea +lat_0=12 +lon_0=34 +ellps=GRS80"}),
    "rotated": (DEM, {"transform": Affine(8, 3, 1000, 2, -9, 2000)}),
    "south up": (DEM, {"transform": Affine(10, 0, 1000, 0, 10, 2000)}),
    "no crs": (DEM, {"crs": None}),
    "no georeferencing": (DEM, UNPLACED),
    "gcps": (DEM, {"transform": None, "crs": "EPSG:4326", "gcps": GCPS}),
    "rpcs": (DEM, UNPLACED | {"rpcs": RPCS}),
    "descriptions and tags": (np.array([DEM, DEM // 2]), {"edit": describe}),
    "palette": (
        DEM.astype("uint8") // 40,
        {"edit": lambda dataset: dataset.write_colormap(1, {1: (1, 2, 3, 255), 5: (9, 8, 7, 255)})},
    ),
    "rgb": (picture(), {"nodata": 0}),
    "rgba": (with_alpha(), {"photometric": "rgb", "alpha": "yes"}),
    "four plain bytes": (with_alpha(), {"photometric": "minisblack"}),
    "gray and alpha": (with_alpha()[2:], {"alpha": "yes"}),
    "mask band": (picture(), {"edit": lambda dataset: dataset.write_mask(picture()[0] > 100)}),
    "mask and nodata": (holed(-1, "int16"), {"nodata": -1, "edit": lambda dataset: dataset.write_mask(DEM < 600)}),
    "nan nodata": (holed(np.nan, "float32"), {"nodata": np.nan}),
    "nan, undeclared": (holed(np.nan, "float64"), {}),
    "lowest float": (holed(np.finfo("f4").min, "float32"), {"nodata": float(np.finfo("f4").min)}),
    "highest uint32": (holed(np.uint32(2**32 - 1), "uint32"), {"nodata": 2**32 - 1}),
    "six bands": (np.array([DEM + band for band in range(6)]), {}),
    "complex": ((DEM + 1j * DEM[::-1]).astype("complex64"), {}),
} | {dtype: (DEM.astype(dtype), {}) for dtype in ("int8", "uint16", "int32", "int64", "uint64", "float64")}


@pytest.mark.parametrize("case", CASES)
def test_everything_comes_back_through_every_output(tmp_path, case):
    cells, profile = CASES[case]
    source = write(tmp_path / "source.tif", cells, **profile)
    packed = nfcodec.compress(source, effort=0).path
    with rasterio.open(source) as original:
        expected = facts(original)
    with rasterio.open(nfcodec.decompress(packed).output["path"]) as output:
        assert facts(output) == expected
    with rasterio.open(packed, opener=nfcodec.opener) as opened:
        assert facts(opened) == expected
    with nfcodec.open(packed) as reader:
        assert facts(reader) == expected
    assert nfcodec.verify(packed, source).max_error == 0


@pytest.mark.parametrize("case", CASES)
def test_everything_survives_a_lossy_file_on_another_grid(tmp_path, case):
    cells, profile = CASES[case]
    source = write(tmp_path / "source.tif", cells, **profile)
    packed = nfcodec.compress(source, effort=0, max_error=3).path
    assert nfcodec.verify(packed, source).max_error <= 3
    with (
        rasterio.open(source) as original,
        rasterio.open(nfcodec.decompress(packed, grid=2 * original.height).output["path"]) as output,
    ):
        assert (output.crs, output.scales, output.colorinterp) == (original.crs, original.scales, original.colorinterp)
        usable = (original.read_masks() > 0) & np.isfinite(original.read())
        assert np.array_equal(output.read_masks() > 0, usable.repeat(2, 1).repeat(2, 2)) or case == "mask and nodata"
        if original.gcps[0]:
            assert [(p.row, p.col) for p in output.gcps[0]] == [(0, 0), (0, 100), (80, 0)]
        elif original.rpcs:
            places = [RPCTransformer(own.rpcs).rowcol(10.03, 50.02, 0, op=float) for own in (original, output)]
            assert np.multiply(places[0], 2) == pytest.approx(places[1])
        else:
            assert output.bounds == pytest.approx(original.bounds)


@pytest.mark.parametrize(("case", "band"), [("palette", 0), ("rgba", 3)])
def test_palette_and_alpha_are_never_lossy_or_interpolated(tmp_path, case, band):
    cells, profile = CASES[case]
    cells = cells.reshape(-1, *cells.shape[-2:])
    packed = nfcodec.compress(write(tmp_path / "source.tif", cells, **profile), effort=0, max_error=20).path
    with nfcodec.open(packed) as reader:
        assert np.array_equal(reader.read(band + 1), cells[band])
        finer = reader.read(band + 1, out_shape=(3 * reader.height, 3 * reader.width))
    assert np.array_equal(finer, cells[band].repeat(3, 0).repeat(3, 1))
    with pytest.raises(nfcodec.NfzError, match="palette, alpha"):
        nfcodec.compress(tmp_path / "source.tif", tmp_path / "field.nfz", preset="siren")


def virtual(path, bands):
    """A VRT with a (dtype, nodata, cells) for each band."""
    parts = []
    for index, (dtype, nodata, cells) in enumerate(bands, 1):
        file, hole = write(path.with_name(f"{index}.tif"), cells), f"<NoDataValue>{nodata}</NoDataValue>"
        source = f"<SimpleSource><SourceFilename>{file}</SourceFilename></SimpleSource>"
        parts.append(f'<VRTRasterBand dataType="{dtype}" band="{index}">{hole}{source}</VRTRasterBand>')
    path.write_text(f'<VRTDataset rasterXSize="50" rasterYSize="40">{"".join(parts)}</VRTDataset>')
    return path


@pytest.mark.parametrize(
    "bands",
    [
        [("Int16", -1, holed(-1, "int16")), ("Int16", 7, holed(7, "int16")[::-1])],
        [("Int64", -(2**63), holed(np.int64(-(2**63)), "int64"))],
        [("Int64", 2**63 - 1, holed(np.int64(2**63 - 1), "int64"))],
        [("UInt64", 2**64 - 1, np.where(DEM < 450, np.uint64(2**64 - 1), DEM.astype("uint64")))],
        [("Int16", -1, holed(-1, "int16")), ("Float32", -1, holed(-1, "float32")[::-1])],
    ],
)
def test_validity_that_geotiff_nodata_cannot_hold_goes_into_a_mask(tmp_path, bands):
    source = virtual(tmp_path / "source.vrt", bands)
    output = nfcodec.decompress(nfcodec.compress(source, effort=0).path).output["path"]
    with rasterio.open(source) as original, rasterio.open(output) as decoded:
        for index in original.indexes:
            assert 0 < (original.read_masks(index) == 0).mean() < 1
            assert np.array_equal(decoded.read_masks(index), original.read_masks(index))
            assert np.array_equal(decoded.read(index), original.read(index))


@pytest.mark.parametrize("own", [None, -1])
def test_nodata_can_be_declared(tmp_path, own):
    cells = holed(-999, "int16")
    cells[0] = -1
    source = write(tmp_path / "source.tif", cells, nodata=own)
    packed = nfcodec.compress(source, nodata=-999, max_error=2, effort=0).path
    assert np.array_equal(
        read(nfcodec.decompress(packed).output["path"], masked=True).mask, np.isin(cells, [-999, own])
    )
    assert nfcodec.verify(packed, source).ok


def test_stale_statistics_are_dropped(tmp_path):
    source = write(
        tmp_path / "source.tif", DEM, edit=lambda dataset: dataset.update_tags(1, STATISTICS_MEAN="1", kept="yes")
    )
    with nfcodec.open(nfcodec.compress(source, effort=0).path) as reader:
        assert reader.tags(1) == {"kept": "yes"}


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [("AAIGrid", "asc"), ("ENVI", "dat"), ("EHdr", "bil"), ("HFA", "img"), ("COG", "tif"), ("netCDF", "nc")],
)
def test_other_formats_in_and_out(tmp_path, driver, suffix):
    plain = write(tmp_path / "plain.tif", holed(-9999, "float32") / np.float32(1), nodata=-9999)
    rasterio.shutil.copy(plain, source := tmp_path / f"source.{suffix}", driver=driver)
    output = nfcodec.decompress(
        nfcodec.compress(source, effort=0).path, tmp_path / f"out.{suffix}", driver=driver
    ).output["path"]
    with rasterio.open(plain) as original, rasterio.open(output) as decoded:
        assert decoded.read(masked=True).tolist() == original.read(masked=True).tolist()
        assert (decoded.bounds, decoded.crs.to_epsg()) == (original.bounds, 32633)
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(".")]


def test_a_format_that_would_lose_something_is_refused(tmp_path):
    packed = nfcodec.compress(write(tmp_path / "source.tif", terrain()), effort=0).path
    for driver in ("PNG", "BMP"):
        with pytest.raises(nfcodec.NfzError, match=r"(?i)float32"):
            nfcodec.decompress(packed, tmp_path / "out", driver=driver)
    with pytest.raises(nfcodec.NfzError, match="uint8 cannot hold values"):
        nfcodec.decompress(packed, dtype="uint8")
    assert {path.name for path in tmp_path.iterdir()} == {"source.tif", "source.nfz"}


def test_a_netcdf_with_several_variables_asks_which(tmp_path):
    cells = globe(18, 36)[0]
    with netcdf_file(source := tmp_path / "two.nc", "w") as file:
        for name, values in (("lat", np.arange(85.0, -90, -10)), ("lon", np.arange(5.0, 360, 10))):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
            file.variables[name].units = "degrees_north" if name == "lat" else "degrees_east"
        for name, scale in (("sst", 1), ("ice", 2)):
            file.createVariable(name, "f4", ("lat", "lon"))[:] = cells * scale
    for variable in (None, "salt"):
        with pytest.raises(nfcodec.NfzError, match="`variable`: sst, ice"):
            nfcodec.compress(source, variable=variable)
    packed = nfcodec.compress(source, variable="ice", effort=0).path
    assert largest_error(cells * 2, nfcodec.decode(packed)) == 0
    assert nfcodec.verify(packed, source).ok


def test_an_open_dataset_is_a_source_and_stays_open(dem):
    with rasterio.open(dem) as dataset:
        assert np.array_equal(nfcodec.decode(nfcodec.compress(dataset, effort=0).path), dataset.read(1))


@pytest.mark.parametrize(
    ("driver", "suffix"), [("GTiff", "tif"), ("EHdr", "bil"), ("AAIGrid", "asc"), ("ENVI", "dat"), ("PNG", "png")]
)
def test_a_source_that_is_cut_short_is_refused(tmp_path, driver, suffix):
    rasterio.shutil.copy(
        write(tmp_path / "whole.tif", terrain(dtype="uint16")), source := tmp_path / f"cut.{suffix}", driver=driver
    )
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 4 // 5])
    with pytest.raises(nfcodec.NfzError, match="cut"):
        nfcodec.compress(source, effort=0)
    assert not source.with_suffix(".nfz").exists()


def classes_vrt(tmp_path):
    cells = write(tmp_path / "cells.tif", DEM.astype("uint8") // 100)
    palette = '<Entry c1="1" c2="2" c3="3" c4="0"/><Entry c1="4" c2="5" c3="6" c4="128"/><Entry c1="7" c2="8" c3="9"/>'
    table = '<FieldDefn index="0"><Name>kind</Name><Type>2</Type><Usage>0</Usage></FieldDefn>'
    table += '<Row index="0"><F>fen</F></Row>'
    (source := tmp_path / "classes.vrt").write_text(
        f"""<VRTDataset rasterXSize="50" rasterYSize="40"><VRTRasterBand dataType="Byte" band="1">
        <NoDataValue>0</NoDataValue><ColorInterp>Palette</ColorInterp><ColorTable>{palette}</ColorTable>
        <CategoryNames><Category>water &amp; ice</Category></CategoryNames>
        <GDALRasterAttributeTable>{table}</GDALRasterAttributeTable>
        <SimpleSource><SourceFilename>{cells}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"""
    )
    return source


@pytest.mark.parametrize("output", ["out.tif", "out.png", None])
def test_class_names_attribute_tables_and_palette_transparency(tmp_path, output):
    packed = nfcodec.compress(classes_vrt(tmp_path), effort=0).path
    path = nfcodec.decompress(packed, tmp_path / output).output["path"] if output else packed
    with rasterio.open(path, opener=None if output else nfcodec.opener) as dataset:
        assert [dataset.colormap(1)[value] for value in (0, 1)] == [(1, 2, 3, 0), (4, 5, 6, 128)]
        names, table = hidden_facts(dataset)[0].attributes
    assert "water &amp; ice" in names and "fen" in table


def test_a_rotated_pole_survives_the_opener(tmp_path):
    source = write(
        tmp_path / "pole.tif", DEM, crs="+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=40 +lon_0=10 +R=6371229"
    )
    with (
        rasterio.open(nfcodec.compress(source, effort=0).path, opener=nfcodec.opener) as opened,
        rasterio.open(source) as original,
    ):
        assert original.crs and opened.crs == original.crs


def test_complex_integers_of_32_bits_keep_every_digit(tmp_path):
    cells = DEM.astype("int32") + 2**30
    assert np.array_equal(
        nfcodec.decode(nfcodec.compress(virtual(tmp_path / "c.vrt", [("CInt32", 0, cells)])).path), cells
    )


@pytest.mark.parametrize(
    "options", [{"grid": 23}, {"crs": "EPSG:3857"}, {"bounds": (499900, 5099500, 500500, 5100000), "res": 7}]
)
def test_a_picture_with_alpha_goes_to_any_grid(tmp_path, options):
    packed = nfcodec.compress(write(tmp_path / "rgba.tif", CASES["rgba"][0], **CASES["rgba"][1]), effort=0).path
    cells = read(nfcodec.decompress(packed, **options).output["path"], masked=True)
    assert cells.dtype == "uint8" and cells.mask.any() and np.array_equal(cells.mask[0], cells[3] == 0)


@pytest.mark.parametrize(
    ("case", "name", "loss"), [("gcps", "out.sdat", "GCPs"), ("palette", "out.nc", "colour table")]
)
def test_an_export_that_drops_metadata_is_refused(tmp_path, case, name, loss):
    packed = nfcodec.compress(write(tmp_path / "source.tif", CASES[case][0], **CASES[case][1]), effort=0).path
    with pytest.raises(nfcodec.NfzError, match=loss):
        nfcodec.decompress(packed, tmp_path / name)


def test_bands_that_share_a_mask_keep_their_own_holes_on_another_grid(tmp_path):
    cells = np.array([holed(np.nan, "float32"), DEM])
    source = write(tmp_path / "source.tif", cells, edit=lambda dataset: dataset.write_mask(DEM < 600))
    output = nfcodec.decompress(nfcodec.compress(source, effort=0).path, grid=80).output["path"]
    assert np.array_equal(read(output, masked=True).mask, (np.isnan(cells) | (DEM >= 600)).repeat(2, 1).repeat(2, 2))


def test_sample_gives_the_value_under_a_mask(tmp_path):
    source = write(tmp_path / "rgba.tif", CASES["rgba"][0], **CASES["rgba"][1])
    with rasterio.open(source) as dataset, nfcodec.open(nfcodec.compress(source, effort=0).path) as reader:
        points = [dataset.xy(*np.argwhere(dataset.read(4) == 0)[0]), (0, 0)]
        assert np.array_equal(list(reader.sample(points)), list(dataset.sample(points)))

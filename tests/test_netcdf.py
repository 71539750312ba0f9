"""netCDF variables and DataArrays, in and out."""

import pickle
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from serving import serving
from terrain import ROTATED_POLE, UTM, picture, read, terrain, write
from xarray.testing import assert_identical

import nfcodec

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
LAT, LON = 40 + 0.25 * np.arange(24), 5 + 0.25 * np.arange(30)
HILLS = terrain((24, 30))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def grid(cells=HILLS, lat=LAT, lon=LON, **attributes):
    return xarray.DataArray(
        cells, {"lat": ("lat", lat, NORTH), "lon": ("lon", lon, EAST)}, ("lat", "lon"), "t", attributes
    )


def cube(calendar="standard"):
    times = xarray.date_range("2001-02-27", periods=3, freq="D", calendar=calendar)
    steps = xarray.DataArray(np.arange(6, dtype="float32").reshape(3, 2), {"time": times, "level": [850, 500]})
    return (steps * 10 + grid()).rename("t").assign_attrs(units="K", code=np.int16(7), span=np.float32([1, 2]))


def stored(array, path="in.nc", **options):
    """As a file whose attributes are exactly the array's."""
    array.to_netcdf(path, **options)
    return path


def opened(source, **options):
    return nfcodec.open(nfcodec.compress(source, "a.nfz", effort=0, overwrite=True, **options).path)


def attribute_types(array):
    return {key: (type(value), getattr(value, "dtype", None)) for key, value in array.attrs.items()}


PACKINGS = [
    {},
    {"_FillValue": None},
    {"_FillValue": -999.0},
    {"_FillValue": None, "missing_value": 1e20},
    {"dtype": "int16", "scale_factor": 0.05, "add_offset": 300.0, "_FillValue": -32767},
    {"dtype": "int8", "scale_factor": np.float32(4), "_Unsigned": "true", "_FillValue": -1},
]


@settings(max_examples=30)
@given(
    order=st.permutations(["time", "level", "lat", "lon"]),
    packing=st.sampled_from(PACKINGS),
    calendar=st.sampled_from(["standard", "noleap", "360_day", "julian"]),
    flipped=st.sets(st.sampled_from(["lat", "lon"])),
    file_format=st.sampled_from(["NETCDF4", "NETCDF3_CLASSIC"]),
    as_array=st.booleans(),
)
def test_any_layout_comes_back_identical(order, packing, calendar, flipped, file_format, as_array):
    array = cube(calendar).where(HILLS < 650).isel({name: slice(None, None, -1) for name in flipped}).transpose(*order)
    with tempfile.TemporaryDirectory() as folder:
        source, packed, output = (Path(folder, name) for name in ("in.nc", "a.nfz", "out.nc"))
        array.to_dataset().assign_attrs(title="é").to_netcdf(source, format=file_format, encoding={"t": packing})
        with xarray.open_dataset(source) as expected:
            report = nfcodec.compress(expected.t if as_array else source, packed, effort=0)
            assert report.dtype.removeprefix("u") == packing.get("dtype", "float32")
            nfcodec.decompress(packed, output)
            for path in (packed, output):
                with xarray.open_dataset(path) as found:
                    assert_identical(found.t, expected.t)
                    assert attribute_types(found.t) == attribute_types(expected.t) and found.t.dtype == expected.t.dtype
                    assert as_array or found.attrs == expected.attrs
                    part = {"lat": [5, 2, 2], "time": 1, "lon": slice(20, 3, -2)}
                    assert_identical(found.t.isel(part), expected.t.isel(part))
            north_up = expected.t.sortby("lon").sortby("lat", ascending=False).transpose(..., "lat", "lon")
            with nfcodec.open(packed) as reader:
                assert reader.crs == "EPSG:4326" and reader.transform == Affine(0.25, 0, 4.875, 0, -0.25, 45.875)
                cells = reader.read(masked=True) * np.float64(reader.scales[0]) + reader.offsets[0]
            assert np.allclose(cells.filled(np.nan), north_up.values.reshape(6, 24, 30), equal_nan=True)


def test_bounds_labels_and_two_dimensional_coordinates_are_kept_and_coded():
    rows, columns = np.indices((150, 200))
    lat, lon = (50 + np.sin(rows / 90 + columns / 300)).astype("f4"), np.hypot(rows + 50, columns) / 30
    coordinates = {"lat": (("y", "x"), lat, NORTH), "lon": (("y", "x"), lon, EAST), "member": ["a", "é"], "height": 2.0}
    coordinates["time"] = ("time", [15.0], {"units": "days since 2001-01-01", "calendar": "360_day", "bounds": "span"})
    cells = np.ones((1, 2, 150, 200), "int16")
    variables = {"t": (("time", "member", "y", "x"), cells), "span": (("time", "ends"), [[0.0, 30.0]])}
    for file_format in ("NETCDF4", "NETCDF3_64BIT"):
        stored(xarray.Dataset(variables, coordinates), format=file_format, unlimited_dims=["time"])
        reader = opened("in.nc")
        nfcodec.decompress("a.nfz", "out.nc", overwrite=True)
        for keywords in ({}, {"decode_cf": False}, {"decode_coords": "all", "decode_times": False}):
            for path in ("a.nfz", "out.nc"):
                assert_identical(xarray.load_dataset(path, **keywords), xarray.load_dataset("in.nc", **keywords))
    assert Path("a.nfz").stat().st_size < 0.6 * (lat.nbytes + lon.nbytes) and reader.crs is None
    for use in (lambda: reader.interpolate(1, 1), lambda: reader.bounds, lambda: nfcodec.decompress("a.nfz")):
        with pytest.raises(nfcodec.NfzError, match=r"irregular coordinates.*lat and lon"):
            use()
    data = Path("a.nfz").read_bytes()
    Path("a.nfz").write_bytes(data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])
    for use in (lambda: nfcodec.verify("a.nfz"), lambda: xarray.load_dataset("a.nfz")):
        with pytest.raises(nfcodec.FormatError, match="coordinate"):
            use()


@pytest.mark.parametrize(
    ("lat", "regular"),
    [
        (np.float32(80 + 0.01 * np.arange(24)), True),
        ((40 + np.arange(24) / 12).round(4), True),
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(24)[0])), False),
        (40 + np.arange(24.0) ** 1.1, False),
        (np.zeros(24), False),
    ],
)
def test_a_transform_is_right_or_there_is_none(lat, regular):
    reader = opened(stored(grid(lat=lat)))
    assert_identical(xarray.load_dataarray("a.nfz"), xarray.load_dataarray("in.nc"))
    if regular:
        assert np.allclose(reader.interpolate(LON[3], lat)[0], HILLS[:, 3], atol=0.1)
    else:
        with pytest.raises(nfcodec.NfzError, match="the steps of lat are uneven"):
            reader.interpolate(LON[3], lat)


def test_longitudes_may_jump_and_axes_may_be_in_kilometres():
    assert opened(grid(lon=(LON + 350) % 360)).interpolate(1, 41)[0, 0] == HILLS[4, 24]
    axes = {"y": ("y", 5000 + np.arange(24), {"units": "km"}), "x": ("x", 400 + np.arange(30), {"units": "km"})}
    array = xarray.DataArray(HILLS, axes, name="t").rio.write_crs(UTM["crs"])
    assert opened(stored(array)).transform == Affine(1000, 0, 399500, 0, -1000, 5023500)


@pytest.mark.parametrize("target", [{}, {"max_error": 30}, {"rmse": 20}, {"preset": "siren", "steps": 9, "effort": 1}])
def test_every_missing_value_is_invalid_and_stays_itself(target):
    cells = terrain((90, 120)).round()
    cells[:2], cells[5:9, 5:9], cells[20, 20], cells[30, :9] = -999, 500, np.nan, 2000
    limits = np.float32([350, 700])
    with netCDF4.Dataset("in.nc", "w") as file:
        dimensions = [file.createDimension(*item).name for item in zip("yx", cells.shape, strict=True)]
        variable = file.createVariable("t", "f4", dimensions, fill_value=-999)
        variable.set_auto_mask(False)
        variable[:] = cells
        variable.setncatts({"missing_value": np.float32(500), "valid_range": limits})
    nfcodec.compress("in.nc", "a.nfz", **{"effort": 0} | target)
    nfcodec.decompress("a.nfz", "out.nc")
    invalid = ~((cells >= 350) & (cells <= 700)) | (cells == 500)
    assert np.array_equal(nfcodec.open("a.nfz").read(1, masked=True).mask, invalid)
    found = xarray.load_dataarray("out.nc", decode_cf=False).values
    assert np.array_equal(~((found >= 350) & (found <= 700)) | (found == 500), invalid)
    assert np.array_equal(xarray.load_dataarray("a.nfz").isnull(), xarray.load_dataarray("in.nc").isnull())
    assert nfcodec.verify("a.nfz", "in.nc").ok and (target or np.array_equal(found, cells, equal_nan=True))


def test_cells_that_were_never_written_are_invalid():
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createVariable("t", "f4", [file.createDimension(name, 9).name for name in "yx"])[:4] = 1
    assert opened("in.nc").read(1, masked=True).count() == 36


def test_groups_variables_and_joining_them_again(nfz):
    both = xarray.Dataset({"t": cube(), "z": grid()}, attrs={"title": "two"})
    stored(both)
    xarray.Dataset({"u": (("lat", "lon"), HILLS)}).to_netcdf("in.nc", "a", group="wind")
    assert "--variable: t, z, wind/u" in nfz("compress", "in.nc").err
    for extra in ([], ["--skip-existing"]):
        assert nfz("compress", "in.nc", "--all-variables", "--effort=0", *extra).status == 0
    assert_identical(xarray.open_mfdataset(["in.t.nfz", "in.z.nfz"], compat="no_conflicts").load(), both)
    assert nfcodec.open("in.wind_u.nfz").crs == "EPSG:4326"
    assert "t (time: 3, level: 2, lat: 24, lon: 30)" in nfz("info", "in.t.nfz").out
    assert opened('NETCDF:"in.nc":z').read(1).tolist() == HILLS[::-1].tolist()


def test_other_grids_and_formats_keep_the_steps():
    opened(stored(cube()))
    nfcodec.decompress("a.nfz", "coarse.nc", grid=12)
    coarse = xarray.load_dataset("coarse.nc").t
    assert np.allclose(coarse.sortby("lat"), cube().coarsen(lat=2, lon=2).mean()) and coarse.time.equals(
        cube().time.assign_coords(spatial_ref=0)
    )
    nfcodec.decompress("a.nfz", "moved.nc", crs="EPSG:3035")
    assert opened("moved.nc").crs == "EPSG:3035" and xarray.load_dataset("moved.nc").t.dims[:2] == ("time", "level")
    with rasterio.open(nfcodec.decompress("a.nfz").output["path"]) as dataset:
        assert dataset.tags(4)["NETCDF_DIM_level"] == "500" and dataset.units[0] == "K"


def test_a_cut_file_is_refused():
    data = Path(stored(cube(), format="NETCDF3_CLASSIC")).read_bytes()
    Path("in.nc").write_bytes(data[:-4])
    with pytest.raises(nfcodec.NfzError, match="cut short"):
        opened("in.nc")


def test_remote_files_go_in_and_come_out():
    with serving({"in.nc": Path(stored(cube())).read_bytes()}) as server:
        opened(f"{server.root}/in.nc")
        server.files["a.nfz"] = Path("a.nfz").read_bytes()
        assert_identical(xarray.load_dataarray(f"{server.root}/a.nfz"), xarray.load_dataarray("in.nc"))


def test_a_packing_that_no_longer_holds_the_values_is_dropped(nfz):
    array = xarray.load_dataarray(stored(cube(), encoding={"t": PACKINGS[4]}))
    assert "guaranteed at most 0.2 K" in nfz("compress", "in.nc", "--max-error=4", "--effort=0").out
    assert np.array_equal(nfcodec.decode(nfcodec.encode(array, effort=0)), array)
    array.values[0, 0, 0, 0] += 0.001
    assert opened(array).dtypes[0] == "float64"
    assert_identical(xarray.load_dataarray("a.nfz"), array)


@pytest.mark.parametrize("transform", [UTM["transform"], Affine(8, 3, 1000, 2, -9, 2000)])
@pytest.mark.parametrize("keywords", [{}, {"masked": True}, {"chunks": 20}])
def test_rioxarrays_place_and_nodata_are_kept(transform, keywords):
    source = write(Path("a.tif"), picture(), nodata=128, transform=transform)
    array = rioxarray.open_rasterio(source, **keywords)
    for reader in (opened(array), nfcodec.open(nfcodec.encode(array, effort=0))):
        assert (reader.crs, reader.transform) == (UTM["crs"], transform)
        assert reader.read(masked=True).tolist() == read(source, masked=True).tolist()
    assert xarray.open_dataset("a.nfz", decode_coords="all").band_data.rio.crs == UTM["crs"]
    if not transform.b:
        assert opened(array[:, 10::2, 5:]).transform == transform @ Affine(1, 0, 5, 0, 2, 9.5)


def test_a_lazy_array_is_computed_once_and_keeps_python_attributes():
    attributes = {"names": ("a", "b"), "flag": True, "nothing": None, "more": {"list": [1, 2.5]}}
    array = xarray.DataArray(terrain((1100, 1100)), dims=("y", "x"), name="t", attrs=attributes)
    calls = []
    lazy = array.chunk().data.map_blocks(lambda block: calls.append(1) or block, meta=np.empty((0, 0), "f4"))
    opened(array.copy(data=lazy))
    found = pickle.loads(pickle.dumps(xarray.open_dataset("a.nfz", chunks={}))).t
    assert len(calls) == 1 and found.attrs == attributes and np.array_equal(found, array)
    with pytest.raises(nfcodec.NfzError, match="attribute flag"):
        nfcodec.decompress("a.nfz", "out.nc")


@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4, 5), (2, 1, 3, 4, 5)])
def test_an_array_may_have_any_number_of_dimensions(shape):
    cells = np.arange(np.prod(shape)).reshape(shape)
    data = nfcodec.encode(cells, effort=0, **UTM)
    assert np.array_equal(nfcodec.decode(data), cells) and nfcodec.open(data).meta | UTM == nfcodec.open(data).meta
    assert np.array_equal(nfcodec.decode(nfcodec.encode(xarray.DataArray(cells), effort=0)), cells)


def test_a_crs_is_assigned_to_any_source(nfz, dem):
    for source in (dem, stored(grid())):
        for extra in ("--overwrite", "--skip-existing"):
            assert nfz("compress", source, "-o", "a.nfz", "--effort=0", "--assign-crs", ROTATED_POLE, extra).status == 0
        assert nfcodec.open("a.nfz").crs == ROTATED_POLE
        assert "ob_tran" in xarray.open_dataset("a.nfz").rio.crs.to_wkt()


def test_gribs_valid_times_are_a_coordinate():
    days = {f"BAND_{n}_IDS": f"CENTER=7 REF_TIME=2020-01-0{n}T00:00:00Z" for n in (1, 2)}
    source = write(Path("a.tif"), np.array([HILLS, HILLS + 1]), crs="EPSG:4326", transform=Affine(1, 0, 0, 0, -1, 50))
    rasterio.shutil.copy(source, "a.grb2", driver="GRIB", **days)
    opened("a.grb2")
    nfcodec.decompress("a.nfz", "out.nc")
    for path in ("a.nfz", "out.nc"):
        assert np.array_equal(xarray.load_dataset(path).band_data.sel(time="2020-01-02"), read("a.grb2")[1])


def test_hundreds_of_files_hold_no_descriptors(monkeypatch):
    opened(cube())
    monkeypatch.setenv("HOME", str(Path.cwd()))
    before = len(list(Path("/dev/fd").iterdir()))
    datasets = [xarray.open_dataset("~/a.nfz") for _ in range(300)]
    datasets[0].close()
    assert float(datasets[0].t.max()) == cube().max() and len(list(Path("/dev/fd").iterdir())) <= before


def test_a_long_axis_is_not_listed():
    Path("a.nfz").write_bytes(nfcodec.encode(np.zeros((1, 3_000_000), "uint8"), effort=0, **UTM))
    dataset = xarray.open_dataset("a.nfz")
    assert not isinstance(dataset.xindexes["x"], xarray.indexes.PandasIndex)
    assert float(dataset.sel(x=500_036, method="nearest").x) == 500_035

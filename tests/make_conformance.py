"""Writes the conformance files that are missing. Existing ones are frozen, and are never made again.

PYTHONPATH=. python tests/make_conformance.py
"""

import hashlib
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import synthetic
import synthetic_cases
import xarray
from rasterio.control import GroundControlPoint
from surgery import Parts, with_damaged_tile
from terrain import globe, picture, terrain, write

import nfcodec
from nfcodec.format.multiscale.chain import Reference
from nfcodec.format.records import RecordParser, pack_records
from nfcodec.format.repeats import Repeats
from nfcodec.format.tiling import Edges
from nfcodec.format.wire import Cursor, block
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.render import box_axes, render

FOLDER = Path(__file__).parents[1] / "spec" / "conformance"
SMALL = (37, 45)
TRAINED = {"steps": 60}  # Also keeps the model on rasters too small to repay it.
FIELD = {"steps": 80, "layers": 2, "width": 10}


def digest(cells):
    return hashlib.sha256(np.ascontiguousarray(cells, cells.dtype.newbyteorder("<")).tobytes()).hexdigest()


def overviews_of(data):
    """The stored cells of each, as the library decodes them."""
    file = NfzFile(data)
    found = []
    for image in range(1, len(file.images)):
        tiles = FileTiles(file, PlaneCache(2**20), image)
        found.append(render(tiles, range(len(tiles.raster.bands)), *box_axes(tiles.tiling.whole), threads=1).values)
    return found


def small_tiles(make):
    """Several tiles in a small file."""
    with mock.patch("nfcodec.encoder.layout.TILE_SIDE", 32), mock.patch("nfcodec.encoder.layout.THIN", 0):
        return make()


def from_file(cells, options, **profile):
    with tempfile.TemporaryDirectory() as folder:
        return Path(nfcodec.compress(write(Path(folder, "source.tif"), cells, **profile), **options).path).read_bytes()


def coast():
    cells = terrain((70, 75), "int16", relief=120, base=60, smoothness=2.4).clip(0, None)
    cells[20:36, 28:39] = cells[0, :3] = cells[60:, 64] = -32768
    return cells


def special_floats(dtype):
    cells = terrain(SMALL, dtype, base=20)
    cells[3, :7] = [np.nan, np.inf, -np.inf, -0.0, 0.0, np.finfo(dtype).smallest_subnormal, -np.finfo(dtype).tiny]
    cells.view(f"u{cells.itemsize}")[3, 0] += 5
    return cells


def centimetres():
    cells = terrain(SMALL, "float64", relief=3).round(2).astype("float32")
    cells[5, 5], cells[30, 2] = 500.12345, 499.00001
    return cells


def spiky():
    cells = terrain(SMALL, "int32", relief=6)
    cells[::9, ::7] += np.random.default_rng(0).integers(-900, 900, (5, 7)) * np.arange(7) ** 3 // 30
    return cells


def metadata(dataset):
    dataset.update_tags(title="H\N{LATIN SMALL LETTER O WITH DIAERESIS}he")
    dataset.update_tags(1, ns="custom", note="x")
    dataset.write_colormap(1, {value: (value, 9, 9, 255) for value in range(6)})
    dataset.descriptions, dataset.units, dataset.scales, dataset.offsets = ["cover"], ["class"], [0.5], [3]
    dataset.gcps = (
        [GroundControlPoint(row, column, column, -row) for row, column in ((0, 0), (0, 9), (9, 0))],
        "EPSG:4326",
    )


def masked_bands():
    cells = np.concatenate([picture(SMALL), picture(SMALL, seed=5)])[:5].astype("uint16") * 3
    cells[1, :32, :32] = 7
    return np.ma.masked_where(np.broadcast_to(terrain(SMALL, seed=3) < 420, cells.shape), cells)


def with_alpha():
    alpha = terrain(SMALL, "uint8", seed=4, relief=300, base=128, smoothness=2.5)
    return np.concatenate([picture(SMALL) // 64, alpha[None]])


def edited(data, edit):
    parts = Parts.of(data)
    edit(parts)
    return bytes(parts)


def plain():
    return nfcodec.encode(terrain(SMALL, "int16"), **TRAINED)


def with_additions(parts):
    parts.sections.append((200, b"an optional section"))
    parts.header["later"] = {"key": 1}


def encoded(cells, **options):
    return lambda: nfcodec.encode(cells, **TRAINED | options)


def tiled(cells, **options):
    return lambda: small_tiles(encoded(cells, **options))


def steps(count, shape=(18, 22), dtype="float32"):
    """Planes that follow from the ones before them, with a hole and a constant one."""
    waves = np.array([terrain(shape, seed=seed) for seed in range(3)])
    cells = np.tensordot(np.cos(np.outer(np.arange(count), [0.3, 0.7, 1.1])), waves, 1)
    cells += np.random.default_rng(0).normal(size=cells.shape)
    cells[:, 3:7, 4:9] = cells[count // 2] = -9999
    return cells.astype(dtype)


def resampled(cells):
    """By nearest, on a turned grid."""
    rows, columns = np.indices(cells.shape[-2:])
    return cells[..., (rows * 0.7 + columns * 0.11).astype(int), (columns * 0.6 + rows * 0.07).astype(int)]


def shifted_centimetres(dtype, edits=0):
    cells = terrain(SMALL, "float64", relief=0.6, base=100).round(2).astype("float32") + np.float32(47.13371)
    cells.ravel()[: edits * 37 : 37] += np.random.default_rng(0).random(edits, "float32")
    return cells.astype(dtype)


def labelled_array():
    coordinates = {"time": xarray.date_range("2001-01-01", periods=30), "y": np.arange(18.0), "x": np.arange(22.0)}
    return xarray.DataArray(steps(30), coordinates, name="t", attrs={"_FillValue": np.float32(-9999)})[:, ::-1]


def with_states(count, make):
    def patched():
        with mock.patch("nfcodec.format.entropy.rans_writing.STATE_COUNTS", (count,) * 3):
            return make()

    return patched


def every_spread():
    """From flat ground to raw low bits and escapes, in rows that fill whole vectors."""
    noise = np.random.default_rng(0).standard_t(3, (12, 140)) * 2.0 ** np.arange(-3, 21, 2)[:, None]
    cells = (terrain((12, 140), relief=9) + noise).astype("int32")
    cells[5, 70:73] = -1
    return cells


def random_fixed_point(weight_size):
    """Large weights reach every clamp, and make sums wrap."""
    planes = [
        synthetic.Zoned([synthetic_cases.WIDE], scaling=synthetic.steps(1.5), guides=guides) for guides in range(3)
    ]
    return lambda: synthetic.multiscale_file("float32", (9, 11), planes, weight_size=weight_size, fixed_point=True)


def with_overviews():
    return encoded(terrain((70, 90), "int16"), overviews="yes", max_error=20)()


VERSION_2 = {
    "v2_short_chain": encoded(picture(SMALL)),
    "v2_long_chain_lossless": encoded(steps(26, dtype="int16"), nodata=-9999),
    "v2_long_chain_pulled": encoded(steps(26), nodata=-9999, max_error=6),
    "v2_chain_seams_rmse": tiled(steps(5, (40, 45)), nodata=-9999, rmse=25),
    "v2_chain_float_bits": encoded(steps(5, dtype="float64"), nodata=-9999),
    "v2_repeated_lines": encoded(terrain((20, 25), "int16").repeat(3, 0).repeat([1, 2] * 12 + [1], 1)),
    "v2_links_float_bits": encoded(resampled(terrain(SMALL))),
    "v2_links_chain_pulled": encoded(resampled(steps(6, SMALL)), nodata=-9999, max_error=4),
    "v2_near_lattice": encoded(shifted_centimetres("float32")),
    "v2_near_lattice_widened_listed": encoded(shifted_centimetres("float64", edits=30)),
    "v2_near_lattice_float64": encoded(terrain(SMALL, "int16", relief=30) * 0.0137913 + 3.1),
    "v2_overviews": with_overviews,
    "v2_overviews_masked_bands": encoded(masked_bands()[:2].repeat(3, 1)[:, :, :20], overviews="yes", max_error=40),
    **{f"v2_states_{count}": with_states(count, encoded(every_spread(), nodata=-1)) for count in (4, 8, 16, 32)},
    "v2_states_32_shared_stream": with_states(32, encoded(steps(4, (9, 70)), nodata=-9999, max_error=2)),
    "v2_transposed_seams": tiled(coast()[:, :34], max_error=12, nodata=-32768),
    "v2_transposed_repeats_chain": encoded(resampled(steps(3, (50, 15))).repeat(2, 1), nodata=-9999, max_error=4),
    "v2_fixed_point_linear": encoded(terrain(SMALL), max_error=1, layers=0),
    "v2_fixed_point_odd_layers": encoded(terrain(SMALL), max_error=1, layers=3, width=13, effort=2),
    "v2_fixed_point_guides": random_fixed_point(0.05),
    "v2_fixed_point_saturates": random_fixed_point(30),
    "v2_fixed_point_wraps": random_fixed_point(3e4),
    "v2_float_network": encoded(terrain(SMALL), max_error=1, weights="float16"),
    "v2_variable": lambda: nfcodec.encode(labelled_array(), effort=0, max_error=20),
}

# Those without "v2" are of version 1. The encoder that made them is in the history.
VALID = {
    **VERSION_2,
    "int16_lossless": plain,
    "int16_bound_seams_holes_sea": tiled(coast(), max_error=12, nodata=-32768),
    "int16_thin_last_tiles": tiled(terrain((33, 65), "int16", smoothness=2.6), max_error=25),
    "int32_escapes": encoded(spiky()),
    "uint32_spaced_even_bins": encoded(terrain(SMALL, "uint32", relief=30) * 10, max_error=15),
    "int64_wide_spread": encoded(terrain(SMALL, "int64", relief=1e9) - 2**62),
    "uint64_bound": encoded(terrain(SMALL, "uint64") + np.uint64(2**63), max_error=100),
    "int8_sides_of_nodata": encoded(terrain(SMALL, "int8", relief=20, base=0), max_error=2, nodata=0),
    "float32_bound_sea_level": tiled(terrain((50, 70), base=30, smoothness=2.5), max_error=8, sea_level=0),
    "float32_rmse": tiled(terrain((50, 70), smoothness=2.5), rmse=5),
    "float32_lattice_patches": encoded(centimetres()),
    "float32_lattice_bound": encoded(terrain(SMALL, relief=20).round(), max_error=1.5),
    "float32_bits": encoded(special_floats("float32")),
    "float64_bits": encoded(special_floats("float64")),
    "float64_idle_bits": encoded(terrain(SMALL, base=0).astype("float64")),
    "float32_subnormals": encoded(terrain(SMALL, "float64", relief=1e-41, base=0).astype("float32")),
    "float16_bits": lambda: nfcodec.encode(terrain((9, 11), "float16"), effort=0),
    "bool_labels": lambda: nfcodec.encode(terrain((50, 70), smoothness=3) > 500, effort=0),
    "complex64_bound": encoded(terrain(SMALL) + 1j * terrain(SMALL, seed=1), max_error=2),
    "profile": encoded(terrain((1, 300))[0], max_error=1),
    "one_cell": lambda: nfcodec.encode(np.array([[1.5]]), effort=0),
    "noise_raw": lambda: nfcodec.encode(np.random.default_rng(0).integers(0, 65536, (20, 20), "uint16"), effort=0),
    "rgb_guides": encoded(picture(SMALL)),
    "five_bands_mask": tiled(masked_bands(), max_error=6),
    "gelu_float16": encoded(terrain(SMALL), max_error=1, activation="gelu", weights="float16", layers=1, width=5),
    "tanh_float32": encoded(terrain(SMALL), max_error=1, activation="tanh", weights="float32", layers=3, width=6),
    "sine_int8": encoded(terrain(SMALL), max_error=1, activation="sine", layers=2, width=7),
    "palette_metadata": lambda: from_file(
        terrain((60, 70), "uint8", relief=1.5, base=3, smoothness=2.5),
        {"effort": 0},
        edit=metadata,
        crs=None,
        transform=None,
    ),
    "field_siren_sphere": lambda: from_file(globe(18, 36)[0], FIELD | {"preset": "siren"}, **globe(18, 36)[1]),
    "field_fourier_rgb_int8": encoded(picture(SMALL), preset="fourier", frequencies=6, weights="int8", **FIELD),
    "field_relu_nodata": tiled(coast(), preset="relu", encoding="basic", weights="float32", nodata=-32768, **FIELD),
    "field_tanh_profile": encoded(np.sin(np.arange(90) / 14), preset="tanh", **FIELD),
    "optional_additions": lambda: edited(plain(), with_additions),
    "complex128_lossless": encoded(terrain((7, 9), "float64") + 1j * terrain((7, 9), "float64", seed=1)),
    "alpha_as_mask": lambda: from_file(with_alpha(), {"effort": 0}, photometric="RGB", alpha="YES"),
    **synthetic_cases.VALID,
}


def breaking(edit):
    return lambda: edited(plain(), edit)


def replacing_chunk(change):
    return breaking(lambda parts: parts.chunks.__setitem__(0, change(parts.chunks[0])))


def frozen(name):
    return (FOLDER / "valid" / f"{name}.nfz").read_bytes()


def transposed_in_version_2(parts):
    parts.version = 2
    parts.header["transposed"] = True


def with_stream_count(count, version):
    """The file's one stream gets a first byte."""

    def edit(parts):
        stream = RecordParser(Cursor(parts.chunks[0]), SMALL, Edges(), 1).parse(np.dtype("int16"), True, False)
        stream = stream.multiscale.corrections.stream
        parts.chunks[0] = parts.chunks[0].replace(block(stream), block(bytes([count]) + stream))
        parts.version = version

    return lambda: edited(frozen("int16_lossless"), edit)


def with_reference(reference):
    """In place of that of a chain's second plane."""

    def edit(parts):
        parser = RecordParser(Cursor(parts.chunks[0]), SMALL, Edges(), 2)
        first, second = (parser.parse(np.dtype("uint8"), True, chained) for chained in (False, True))
        parts.chunks[0] = b"".join(pack_records([first, second._replace(multiscale=changed(second.multiscale))]))

    def changed(part):
        return part._replace(reference=reference)

    return lambda: edited(frozen("v2_short_chain"), edit)


INVALID = {
    "bad_magic": lambda: b"\x89PNG" + plain()[4:],
    "newer_version": lambda: plain()[:4] + b"\x02" + plain()[5:],
    "header_checksum": lambda: plain()[:9] + bytes(4) + plain()[13:],
    "chunk_checksum": lambda: with_damaged_tile(plain(), 0),
    "cut_short": lambda: plain()[:-5],
    "required_section": breaking(lambda parts: parts.sections.append((77, b""))),
    "missing_network": breaking(lambda parts: parts.sections.clear()),
    "index_too_short": breaking(lambda parts: parts.header["raster"].update(width=2000)),
    "index_lacks_chunks": breaking(lambda parts: parts.header["raster"].update(height=5000)),
    "too_wide": breaking(lambda parts: parts.header["raster"].update(width=2**31)),
    "tile_too_large": breaking(lambda parts: parts.header.update(tile=[2048, 2048])),
    "unknown_activation": breaking(lambda parts: parts.header["networks"][0].update(activation="swish")),
    "guide_outside_group": breaking(lambda parts: parts.header["groups"][0]["planes"][0].update(guides=1)),
    "unknown_method": replacing_chunk(lambda chunk: b"\x02" + chunk[1:]),
    "zone_upside_down": replacing_chunk(lambda chunk: chunk[:3] + chunk[5:7] + chunk[3:5] + chunk[7:]),
    "unknown_scaling": replacing_chunk(lambda chunk: chunk[:7] + b"\x09" + chunk[8:]),
    "corrections_end_wrong": replacing_chunk(lambda chunk: chunk[:-9] + bytes(8) + chunk[-1:]),
    "bytes_after_records": replacing_chunk(lambda chunk: chunk + b"\0"),
    "v2_version_3": lambda: plain()[:4] + b"\x03" + plain()[5:],
    "v2_chain_in_version_1": lambda: edited(encoded(picture(SMALL))(), lambda parts: setattr(parts, "version", 1)),
    "v2_chunk_too_large": lambda: edited(
        encoded(steps(5))(),
        lambda parts: parts.header.update(tile=[1024, 1024]) or parts.header["raster"].update(width=1024, height=1024),
    ),
    "v2_missing_zones": replacing_chunk(lambda chunk: bytes([chunk[0] | 4]) + chunk[1:]),
    "v2_missing_stream": replacing_chunk(lambda chunk: bytes([chunk[0] | 64]) + chunk[1:]),
    "v2_repeats_too_short": replacing_chunk(lambda chunk: Repeats(*np.ones((2, 9), int), None).pack() + chunk),
    "v2_fixed_point_in_version_1": breaking(lambda parts: setattr(parts, "version", 1)),
    "v2_fixed_point_with_sine": breaking(lambda parts: parts.header["networks"][0].update(activation="sine")),
    "v2_transposed_in_version_1": lambda: edited(
        frozen("int16_lossless"), lambda parts: parts.header.update(transposed=True)
    ),
    "v2_transposed_field": lambda: edited(frozen("field_tanh_profile"), transposed_in_version_2),
    "v2_states_6": with_stream_count(6, version=2),
    "v2_states_in_version_1": with_stream_count(4, version=1),
    "v2_reference_outside_group": with_reference(Reference((2,), (1,))),
    "v2_reference_weight_too_large": with_reference(Reference((1,), (2**24 + 1,))),
    **synthetic_cases.INVALID,
}

if __name__ == "__main__":
    listing = FOLDER / "expected.json"
    expected = json.loads(listing.read_text()) if listing.exists() else {}
    for kind, makers in (("valid", VALID), ("invalid", INVALID)):
        (FOLDER / kind).mkdir(parents=True, exist_ok=True)
        for name, make in makers.items():
            if not (path := FOLDER / kind / f"{name}.nfz").exists():
                path.write_bytes(data := make())
                entry = expected[f"{kind}/{name}.nfz"] = {"file_sha256": hashlib.sha256(data).hexdigest()}
                if kind == "valid":
                    cells = nfcodec.decode(data)
                    entry |= {
                        "dtype": cells.dtype.name,
                        "shape": cells.shape,
                        "cells_sha256": digest(np.ma.getdata(cells)),
                    }
                    if np.ma.isMaskedArray(cells):
                        entry["mask_sha256"] = digest(np.ma.getmaskarray(cells))
                    if overviews := overviews_of(data):
                        entry["overviews_sha256"] = list(map(digest, overviews))
    lines = [f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(expected.items())]
    listing.write_text("{\n" + ",\n".join(lines) + "\n}\n")

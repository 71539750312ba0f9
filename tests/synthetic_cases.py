"""The conformance files that the encoder cannot write. Like the others, they are frozen once written."""

import json
from functools import partial

import numpy as np
from surgery import Parts
from synthetic import (
    Packed,
    Zoned,
    coded,
    field_file,
    float_bits,
    given,
    header_frame,
    hole,
    lattice,
    multiscale_file,
    packed,
    steps,
)
from terrain import terrain

from nfcodec.format.container import FREQUENCIES, HEADER, INDEX, NETWORK, pack_sections, seal_chunk
from nfcodec.format.entropy.integers import pack_integers
from nfcodec.format.wire import block, varint

SHAPE = (19, 21)
TILE = (8, 8)  # The middle tile of SHAPE shares all four edges.
TINY = (5, 6)
WIDE = coded(0, 250)


def regions(count, shape=SHAPE, seed=0):
    """Label 0 on half of the cells, and the other labels in bands around it."""
    hills = terrain(shape, seed=seed, smoothness=1.4)
    return np.digitize(hills, np.quantile(hills, np.linspace(0.5, 1, count)[:-1]))


def guides_with_holes(**layout):
    planes = [
        Zoned([WIDE, hole(-9), given(110)], regions(3, seed=guides), steps(1.5), guides, first_level=70)
        for guides in range(3)
    ]
    return multiscale_file("float32", SHAPE, planes, narrowing=[1, 0.8, 0.6], pull=0.2, **layout)


def seams_beside_records_without_them():
    planes = [
        Packed(terrain(SHAPE, "int16", relief=3)),
        Zoned([WIDE], scaling=lattice(width=1), guides=1),
        Zoned([given(4), hole(-1)], regions(2)),
        Zoned([coded(-50, 400)], scaling=lattice(multiplier=3, width=2), guides=2, first_level=50),
    ]
    return multiscale_file("int16", SHAPE, planes, TILE, seam_step=2)


def seams_on_a_float_lattice():
    plane = Zoned([coded(70.13, 140), given(101.27)], regions(2), lattice(multiplier=3, divisor=10, width=4))
    return multiscale_file("float32", SHAPE, [plane], TILE, seam_step=0.7)


def one_cell_boxes(seam_step):
    return multiscale_file("float32", (9, 9), [Zoned([WIDE], scaling=steps(0.9))], TILE, seam_step)


def given_float_bits(dtype, exponent, idle):
    scaling, coded_zone = float_bits(exponent, idle), coded(-100, 100)
    planes = [
        Zoned([coded_zone, given(48.25), hole(np.nan)], regions(3), scaling, first_level=150),
        Zoned([coded_zone, given(-0.0), given(-3e38)], regions(3), scaling),
    ]
    return multiscale_file(dtype, SHAPE, planes)


def clamped_levels():
    planes = [
        Zoned([WIDE, given(3e38), given(-3e38)], regions(3, (9, 11)), steps(1)),
        Zoned([coded(0, 2.0**44)], scaling=steps(1), seam_value=2.0**46),
        Zoned([WIDE], scaling=steps(1), seam_value=-(2.0**46)),
    ]
    return multiscale_file("float64", (9, 11), planes, TILE, seam_step=1)


def wrapping_given_levels():
    zones = [coded(5, 250), given(2**64 - 1), given(2**63 + 5), given(2**62)]
    return multiscale_file("uint64", (9, 11), [Zoned(zones, regions(4, (9, 11)), lattice())])


def tiny_origins():
    lows = [2.0**-101, -(2.0**-101), 2.0**-100]
    return multiscale_file("float64", TINY, [Zoned([coded(low, 2.0**-52)], scaling=steps(2.0**-60)) for low in lows])


def signed_zeros():
    zones = [coded(-9, -0.0), coded(0.0, 9), coded(-0.0, 0.0), given(-0.0), given(0.0), hole(-0.0)]
    return multiscale_file("float32", SHAPE, [Zoned(zones, regions(6), lattice(), first_level=9)])


def with_patches(*patches):
    return multiscale_file("int16", TINY, [Zoned([WIDE, hole(-1)], regions(2, TINY), lattice(), patches=patches)])


def pull_on_lattices(**model):
    planes = [Zoned([coded(0, 900)], scaling=lattice(width=width), first_level=450) for width in (1, 2, 5)]
    return multiscale_file("int16", SHAPE, planes, narrowing=[1, 0.7, 0.5, 0.1], pull=0.4, **model)


def many_zones():
    """Noise among few labels makes the fourth neighbour a candidate; regular stripes saturate the mixer."""
    labels = np.random.default_rng(0).integers(0, 6, (64, 64))
    labels[:4] = np.arange(256).reshape(4, 64)
    labels[24:] = np.arange(64) % 2
    return multiscale_file("uint8", labels.shape, [Zoned([hole(255 - label) for label in range(256)], labels)])


def packed_floats(dtype):
    cells = terrain(TINY, dtype)
    cells[0] = [np.nan, np.inf, -np.inf, -0.0, 0.0, np.finfo(dtype).smallest_subnormal]
    cells.view(f"u{cells.itemsize}")[0, 0] += 5
    return multiscale_file(dtype, TINY, [Packed(cells)])


def coded_mask_beside_unmasked_bands():
    """Nodata counts only in the band that has it and no mask."""
    data = [Zoned([given(7), hole(-1)], regions(2, seed=seed)) for seed in range(3)]
    mask = Zoned([coded(0, 255)], scaling=lattice(), first_level=1)
    bands = [{"mask": 3, "nodata": "-1"}, {"nodata": "-1"}, {}]
    return multiscale_file("int16", SHAPE, [*data, mask], bands=bands)


def guarded_field():
    """The outputs straddle 2^-60, straddle 2^60, and overflow to infinities and NaN."""
    matrix = [[2.0**-60, 2.0**-61], [2.0**60, 2.0**59], [3e38, -3e38]]
    scales = [2.0**60, 2.0**-60, 2.0**-60]
    return field_file("float64", SHAPE, [Zoned([coded(-9, 9)])] * 3, matrix, scales, offsets=[0.5] * 3)


def overflowing_field(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return field_file(dtype, SHAPE, [Zoned([coded(low, high)])], [[1, 0.3]], [(high - low) / 2], [(low + high) / 2])


def field_with_frequencies(coordinates):
    rng = np.random.default_rng(0)
    plane = Zoned([coded(-30, 40), given(2.5), hole(np.nan)], regions(3))
    frequencies = rng.normal(size=(3, len(coordinates))).tolist()
    return field_file("float32", SHAPE, [plane], rng.normal(size=(1, 6)), [20], [1], coordinates, frequencies, (16, 16))


def one_plane(dtype, shape, scaling, **options):
    return partial(multiscale_file, dtype, shape, [Zoned([WIDE], scaling=scaling)], **options)


VALID = {
    "guides_holes": guides_with_holes,
    "guides_holes_seam_corners": partial(guides_with_holes, tile=TILE, seam_step=1.3),
    "seams_packed_width_1_multiplier": seams_beside_records_without_them,
    "seams_float_lattice_given": seams_on_a_float_lattice,
    "seams_513_cells": one_plane("float32", (4, 515), steps(1), tile=(2, 512), seam_step=2),
    "seams_62_bit_indices": one_plane("float64", (9, 11), steps(1), tile=TILE, seam_step=2.0**-55),
    "one_cell_box_walk": partial(one_cell_boxes, seam_step=0),
    "one_cell_box_seams": partial(one_cell_boxes, seam_step=1),
    "float32_bits_given": partial(given_float_bits, "float32", exponent=127 + 23, idle=15),
    "float64_bits_given": partial(given_float_bits, "float64", exponent=1023 + 52, idle=44),
    "levels_clamped": clamped_levels,
    "uint64_given_wraps": wrapping_given_levels,
    "float64_tiny_origins": tiny_origins,
    "float32_signed_zeros": signed_zeros,
    "int16_patches": partial(with_patches, (0, -32768), (1, 32767), (17, 5), (29, 300)),
    "network_overflows": one_plane("float32", (9, 11), lattice(width=3), weight_size=2e19),
    "lattice_pull": pull_on_lattices,
    "lattice_output_contexts": partial(pull_on_lattices, output_contexts=True),
    "labels_256_zones": many_zones,
    "float32_packed": partial(packed_floats, "float32"),
    "float64_packed": partial(packed_floats, "float64"),
    "mask_coded_unmasked_bands": coded_mask_beside_unmasked_bands,
    "field_output_guards": guarded_field,
    "field_int8_limits": partial(overflowing_field, "int8"),
    "field_int64_limits": partial(overflowing_field, "int64"),
    "field_uint64_limits": partial(overflowing_field, "uint64"),
    "field_x_frequencies_given": partial(field_with_frequencies, "x"),
    "field_xyz_frequencies_given": partial(field_with_frequencies, "xyz"),
}


def one_weight_field():
    return Parts.of(field_file("float32", TINY, [Zoned([WIDE])], [[1]], [1], [0], coordinates="x"))


def with_weights(weight_format, section):
    parts = one_weight_field()
    parts.header["networks"][0]["weights"] = weight_format
    parts.sections = [(NETWORK, section)]
    return bytes(parts)


def with_int8_weight(scale_number, entry):
    integers = pack_integers(np.array([scale_number, entry]), groups=np.array([0, 1]))
    return with_weights("int8", packed(np.zeros(1, "float16")) + integers)


def with_unwanted_frequencies():
    parts = one_weight_field()
    parts.sections.append((FREQUENCIES, np.ones(1, "<f2").tobytes()))
    return bytes(parts)


def with_header_frame(make_frame):
    """`make_frame` gets the header's text."""
    parts = one_weight_field()
    chunk, frame = seal_chunk(0, bytes(parts.chunks[0])), make_frame(json.dumps(parts.header).encode())
    return pack_sections([(HEADER, frame), *parts.sections, (INDEX, varint(len(chunk)))]) + chunk


def with_packed_block(make_block):
    """`make_block` gets the record's frame."""
    parts = Parts.of(multiscale_file("uint8", TINY, [Packed(regions(4, TINY))]))
    method, _length, *frame = parts.chunks[0]
    parts.chunks[0] = bytes([method]) + make_block(bytes(frame))
    return bytes(parts)


def with_low_bytes(spare):
    return multiscale_file("float32", TINY, [Zoned([WIDE], scaling=float_bits(127 + 23, 15), spare_low_bytes=spare)])


def without_network():
    parts = Parts.of(with_patches())
    parts.header |= {"networks": [], "groups": [{"planes": [{}]}]}
    parts.sections.clear()
    return bytes(parts)


def in_ten_bytes(length):
    return bytes([length | 0x80, *[0x80] * 8, 0])


INVALID = {
    "header_frame_damaged": partial(with_header_frame, lambda text: header_frame(text)[:-3]),
    "header_not_json": partial(with_header_frame, lambda text: header_frame(text[:-1])),
    "packed_frame_damaged": partial(with_packed_block, lambda frame: block(frame[:-3])),
    "bytes_after_frame": partial(with_packed_block, lambda frame: block(frame + b"\0")),
    "varint_too_long": partial(with_packed_block, lambda frame: in_ten_bytes(len(frame)) + frame),
    "weight_nan": lambda: with_weights("float32", packed(np.array([np.nan, 0], "float32"))),
    "weight_infinite": lambda: with_weights("float16", packed(np.array([1, np.inf], "float16"))),
    "bytes_after_weights": lambda: with_weights("float32", packed(np.ones(2, "float32")) + b"\0"),
    "int8_weight_too_low": partial(with_int8_weight, scale_number=100, entry=-128),
    "int8_scale_too_high": partial(with_int8_weight, scale_number=160, entry=1),
    "unwanted_frequencies": with_unwanted_frequencies,
    "label_too_high": lambda: multiscale_file("uint8", TINY, [Zoned([hole(1), hole(2), hole(3)], regions(4, TINY))]),
    "patch_repeated": partial(with_patches, (3, 1), (3, 2)),
    "patch_before_box": partial(with_patches, (-1, 1)),
    "patch_after_box": partial(with_patches, (30, 1)),
    "low_bits_too_short": partial(with_low_bytes, spare=-1),
    "low_bits_too_long": partial(with_low_bytes, spare=1),
    "coded_zone_without_network": without_network,
}

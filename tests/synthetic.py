"""Writes .nfz files field by field, to reach what the format allows and the encoder never chooses.

There is no source raster: the weights, seams and corrections are random, and the cells are whatever they decode to.
"""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from unittest import mock

import numpy as np
from surgery import Parts

from nfcodec.format.container import FREQUENCIES, NETWORK, dictionary
from nfcodec.format.entropy.integers import pack_integers
from nfcodec.format.entropy.labels import pack_labels
from nfcodec.format.entropy.rans import SHIFT_UNIT
from nfcodec.format.entropy.rans_writing import write_stream
from nfcodec.format.entropy.tables import OFFSETS, TAILS, TOKENS
from nfcodec.format.frames import pack_values, zstd_compress
from nfcodec.format.wire import block, varint
from spec.reference_decoder import multiscale, records, scaling, seams
from spec.reference_decoder.chunk import Chunk
from spec.reference_decoder.container import Container, box_of_tile
from spec.reference_decoder.conventions import Reader
from spec.reference_decoder.header import read_header
from spec.reference_decoder.repeats import no_repeats
from spec.reference_decoder.zones import CODED, GIVEN, HOLE


def coded(low, high):
    return CODED, [low, high]


def given(value):
    return GIVEN, [value]


def hole(value):
    return HOLE, [value]


@dataclass(frozen=True)
class Scaling:
    stored: bytes
    width: int


def steps(step):
    return Scaling(bytes([scaling.STEPS]) + np.array(step, "<f4").tobytes(), width=0)


def lattice(multiplier=1, divisor=1, width=1):
    return Scaling(bytes([scaling.LATTICE]) + varint(multiplier) + varint(divisor) + varint(width), width)


def float_bits(exponent, idle):
    return Scaling(bytes([scaling.FLOAT_BITS]) + varint(exponent) + varint(idle), width=1)


@dataclass
class Packed:
    """A plane of method 0 records."""

    cells: np.ndarray


@dataclass
class Zoned:
    """A plane of method 1 records. Without a scaling, they end after the zones."""

    zones: list
    labels: np.ndarray | None = None  # Of the whole raster.
    scaling: Scaling | None = None
    guides: int = 0
    first_level: int = 100
    seam_value: float = 100  # Seams lie near it.
    patches: list = field(default_factory=list)  # Of each box: (position, value).
    spare_low_bytes: int = 0  # Any but 0 makes the file invalid.


def packed(values):
    return block(pack_values(values, level=19))


def random_weights(sizes, skip_rows, rng):
    return rng.normal(size=sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)) + skip_rows * sizes[0])


def new_header(dtype, shape, tile, bands, **keys):
    raster = {"width": shape[1], "height": shape[0], "dtype": dtype, "bands": bands}
    return {"raster": raster | {"dimensions": 3 if len(bands) > 1 else 2}, "notes": {}, "tile": tile} | keys


def multiscale_file(
    dtype, shape, planes, tile=(512, 512), seam_step=0, bands=None, weight_size=0.05, fixed_point=False, **model
):
    """One group, in which planes with as many guides share a network."""
    rng = np.random.default_rng(0)
    walked = [plane if isinstance(plane, Zoned) and plane.scaling else None for plane in planes]
    guide_counts = sorted({plane.guides for plane in walked if plane})
    entries = [
        {"network": guide_counts.index(plane.guides), "guides": plane.guides} if plane else {} for plane in walked
    ]
    weight_type = "float16" if weight_size < 1 else "float32"
    networks = [{"activation": "relu", "weights": weight_type, "sizes": [41 + 11 * n, 3, 12]} for n in guide_counts]
    networks = [network | {"fixed_point": True} if fixed_point else network for network in networks]
    weights = [random_weights(network["sizes"], 4, rng) * weight_size for network in networks]
    header = new_header(
        dtype,
        shape,
        tile,
        bands or [{}] * len(planes),
        groups=[{"planes": entries, "seam_step": seam_step}],
        model={"kind": "multiscale"} | model,
        networks=networks,
    )
    return write_file(header, [(NETWORK, packed(values.astype(weight_type))) for values in weights], planes, rng)


def field_file(dtype, shape, planes, matrix, scales, offsets, coordinates="xy", frequencies=(), tile=(512, 512)):
    """The network is `matrix` alone, with no bias. Both coordinates run from -2 to 2."""
    matrix = np.array(matrix, "float32")
    model = {"kind": "field", "coordinates": coordinates, "frequencies": len(frequencies)}
    model |= {"columns": [-2, 4 / shape[1]], "rows": [-2, 4 / shape[0]], "offsets": offsets, "scales": scales}
    header = new_header(
        dtype,
        shape,
        tile,
        [{}] * len(planes),
        groups=[{"planes": [{}] * len(planes)}],
        model=model,
        networks=[{"activation": "relu", "weights": "float32", "sizes": matrix.shape[::-1]}],
    )
    sections = [(NETWORK, packed(np.append(matrix, np.zeros(len(matrix), "float32"))))]
    if frequencies:
        sections.append((FREQUENCIES, np.array(frequencies, "<f2").tobytes()))
    return write_file(header, sections, planes, rng=None)


def write_file(header, sections, planes, rng):
    is_new = any("fixed_point" in network for network in header["networks"])
    parts = Parts(header, sections, chunks=[], version=2 if is_new else 1)
    parsed = read_header(header_frame(json.dumps(header).encode()), parts.version)
    [group] = parsed.groups
    networks = [content for kind, content in sections if kind == NETWORK]
    frequencies = b"".join(content for kind, content in sections if kind == FREQUENCIES)
    model = records.read_model(Container(parsed, networks, frequencies, chunks=[]))
    for tile in range(parsed.tiles_down * parsed.tiles_across):
        chunk = ChunkWriter(model, group, box_of_tile(parsed, tile, has_seams=group.seam_step > 0), rng)
        parts.chunks.append(b"".join(map(chunk.record, planes, group.planes)))
    return bytes(parts)


def header_frame(text):
    return zstd_compress(text, 3, dictionary())


class RandomCorrections:
    """Stands in for the stream during a walk, since each index's table depends on the indices before it."""

    def __init__(self, rng):
        self.rng, self.codes, self.indices = rng, [], []

    def read_index(self, spread, tail, offset, shift):
        self.codes.append(((spread * TAILS + tail) * OFFSETS + offset) * TOKENS + shift * SHIFT_UNIT)
        self.indices.append(int(self.rng.integers(-2, 3)))
        return self.indices[-1]

    def check_end(self):
        pass

    def __bytes__(self):
        return write_stream(np.array(self.codes, np.int32), np.array(self.indices, float))


class LowBitCounter:
    """Stands in for the low bits during a walk, which decides how many there are."""

    position = 0  # So that an empty block passes the decoder's check.
    count = 0

    def read(self, count):
        self.count += count
        return 0


class ChunkWriter:
    def __init__(self, model, group, box, rng):
        self.model, self.group, self.box, self.rng = model, group, box, rng
        self.window = np.s_[box.top : box.top + box.shape[0], box.left : box.left + box.shape[1]]
        self.chunk = Chunk(1, box, group.seam_step, no_repeats(box.shape).originals)

    def record(self, plane, entry):
        if isinstance(plane, Packed) or plane.scaling is None:
            self.chunk.walks.append(None)
        if isinstance(plane, Packed):
            return bytes([records.PACKED]) + packed(plane.cells[self.window].astype(entry.dtype))
        stored = entry.dtype.newbyteorder("<")
        record = bytes([records.ZONED, len(plane.zones) - 1])
        record += b"".join(bytes([role]) + np.array(values, stored).tobytes() for role, values in plane.zones)
        if len(plane.zones) > 1:
            record += block(pack_labels(plane.labels[self.window], len(plane.zones)))
        if plane.scaling is None:
            return record
        record += plane.scaling.stored + varint(plane.first_level)
        if seams.shared_lines(self.box) and plane.scaling.width != 1:
            record += block(self.seams(plane.seam_value))
        return record + self.corrections_and_low_bits(record, plane, entry) + patches(plane.patches, stored)

    def seams(self, value):
        """Each line is drawn alone, so lines disagree at the corners."""
        values, groups = [], []
        for _, length in seams.shared_lines(self.box):
            inner = [min(n, 5) for n in range(14, -1, -1) for _ in range(2**n, length - 1, 2 * 2**n)]
            line_groups = [seams.END_GROUP, *inner, seams.END_GROUP][:length]
            line = self.rng.uniform(-6, 6, length)
            line[0] += value
            values.extend(line)
            groups.extend(line_groups)
        return pack_integers(np.rint(np.array(values) / self.group.seam_step), np.array(groups))

    def corrections_and_low_bits(self, record, plane, entry):
        corrections, low_bits = RandomCorrections(self.rng), LowBitCounter()
        with (
            mock.patch.object(multiscale, "Corrections", return_value=corrections),
            mock.patch.object(scaling, "BitReader", return_value=low_bits),
            np.errstate(all="ignore"),
        ):
            with_empty_fields = Reader(record + bytes(3))
            self.chunk.walks.append(records.decode_record(with_empty_fields, entry, self.chunk, self.model)[1])
        if plane.scaling.stored[0] != scaling.FLOAT_BITS:
            return block(bytes(corrections))
        return block(bytes(corrections)) + block(self.rng.bytes((low_bits.count + 7) // 8 + plane.spare_low_bytes))


def patches(pairs, dtype):
    if not pairs:
        return varint(0)
    positions, values = zip(*pairs, strict=True)
    gaps = pack_integers(np.diff(positions, prepend=0), np.zeros(len(pairs), int))
    return varint(len(pairs)) + block(gaps) + np.array(values, dtype).tobytes()

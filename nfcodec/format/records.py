"""A record holds one plane of one chunk. This is the one place where records are written and parsed.

Spec: 6, Records and zones, and the table that opens 7, The multiscale model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.rans import states_its_count
from nfcodec.format.entropy.rans_writing import write_stream
from nfcodec.format.frames import pack_values, unpack_values
from nfcodec.format.multiscale import near_lattice
from nfcodec.format.multiscale.chain import Reference
from nfcodec.format.multiscale.scaling import MAX_LEVEL, Scaling, unpack_scaling
from nfcodec.format.patches import Patches
from nfcodec.format.tiling import Edges
from nfcodec.format.wire import Cursor, block, varint
from nfcodec.format.zones import Zones

RAW, ZONED = range(2)
# From version 2 on, a zoned record's first byte may say what it leaves out, or has in common with an earlier one.
SIMILAR_ZONES, SAME_LABELS, SAME_SCALING, NO_PATCHES, SAME_STREAM = 4, 8, 16, 32, 64
FLAGS = SIMILAR_ZONES | SAME_LABELS | SAME_SCALING | NO_PATCHES | SAME_STREAM
# A stream's two states matter only in small planes. Larger ones need their own, so that a walk can stop early.
MAX_SHARING_CELLS = 2**14 - 1
NO_CELLS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class RawRecord:
    cells: np.ndarray
    zstd_level: int = 9

    @cached_property
    def frame(self) -> bytes:
        return pack_values(self.cells, self.zstd_level)


def may_share_stream(shape: tuple[int, int]) -> bool:
    return shape[0] * shape[1] <= MAX_SHARING_CELLS


class Corrections(NamedTuple):
    stream: bytes | None  # None where the last plane's goes on.
    symbols: tuple[np.ndarray, np.ndarray] | None = None  # The encoder's codes and indices, if a stream may be shared.


class MultiscalePart(NamedTuple):
    scaling: Scaling
    first_level: int
    reference: Reference | None  # None unless the plane is chained.
    seams: bytes | None  # None unless the plane `has_seams`.
    corrections: Corrections
    low_bits: bytes | None  # None unless the scaling has them.
    patches: Patches


class ZonedRecord(NamedTuple):
    zones: Zones
    multiscale: MultiscalePart | None = None  # None in a field, and where no zone is coded.


Record = RawRecord | ZonedRecord


def has_seams(scaling: Scaling, edges: Edges) -> bool:
    """A lossless tile has no error that could jump at its edges."""
    return any(edges) and not scaling.lossless


def _streams(records: Sequence[Record]) -> Iterator[bytes | None]:
    """For each record that has corrections."""
    found = [
        record.multiscale.corrections for record in records if isinstance(record, ZonedRecord) and record.multiscale
    ]
    symbols = [corrections.symbols for corrections in found if corrections.symbols]
    if len(symbols) < 2:
        return (corrections.stream for corrections in found)
    codes, indices = map(np.concatenate, zip(*symbols, strict=True))
    return iter([write_stream(codes, indices), *[None] * len(found)])


def pack_records(records: Sequence[Record]) -> list[bytes]:
    """Those of one chunk, in order."""
    streams = _streams(records)
    packed = []
    last_zones: Zones | None = None
    last_scaling = None
    for record in records:
        if isinstance(record, RawRecord):
            packed.append(bytes([RAW]) + block(record.frame))
            continue
        zones, part = record
        moves = None if last_zones is None else zones.pack_moves(last_zones)
        same_labels = last_zones is not None and zones.has_labels_of(last_zones)
        method = ZONED | SIMILAR_ZONES * (moves is not None) | SAME_LABELS * same_labels
        fields = [zones.pack_bounds() if moves is None else moves, b"" if same_labels else zones.label_map]
        last_zones = zones
        if part:
            scaling = part.scaling.pack()
            stream = next(streams)
            has_patches = len(part.patches.positions) > 0
            method |= SAME_SCALING * (scaling == last_scaling) | NO_PATCHES * (not has_patches)
            method |= SAME_STREAM * (stream is None)
            fields += [b"" if scaling == last_scaling else scaling, varint(part.first_level)]
            fields += [] if part.reference is None else [part.reference.pack()]
            fields += [block(data) for data in (part.seams, stream, part.low_bits) if data is not None]
            fields += [part.patches.pack()] if has_patches else []
            last_scaling = scaling
        packed.append(bytes([method]) + b"".join(fields))
    return packed


def record_bytes(record: Record) -> int:
    """By itself."""
    return len(pack_records([record])[0])


class RecordParser:
    """Reads the records of one chunk, in order."""

    def __init__(self, cursor: Cursor, shape: tuple[int, int], edges: Edges, version: int) -> None:
        self._cursor = cursor
        self._shape = shape
        self._edges = edges
        self._version = version
        self._position = -1
        self._zones: Zones | None = None
        self._scaling = b""

    def parse(self, dtype: np.dtype, multiscale: bool, chained: bool) -> Record:
        """With `multiscale`, coded zones are followed by that model's part."""
        cursor = self._cursor
        self._position += 1
        method = cursor.byte()
        if method == RAW:
            return RawRecord(unpack_values(cursor.block(), dtype, self._shape[0] * self._shape[1]).reshape(self._shape))
        if (method & ~FLAGS if self._version > 1 else method) != ZONED:
            raise FormatError(f"it uses method {method}, which is unknown here")
        last = self._zones
        if method & (SIMILAR_ZONES | SAME_LABELS) and (last is None or last.lows.dtype != dtype):
            raise FormatError("it refers to zones that it does not have")
        zones = self._zones = Zones.unpack(
            cursor, dtype, self._shape, last if method & SIMILAR_ZONES else None, last if method & SAME_LABELS else None
        )
        return ZonedRecord(zones, self._multiscale(method, zones, chained) if multiscale and zones.any_coded else None)

    def _stream(self) -> bytes:
        stream = self._cursor.block()
        if self._version == 1 and states_its_count(stream):
            raise FormatError("its corrections are cut short")
        return stream

    def _multiscale(self, method: int, zones: Zones, chained: bool) -> MultiscalePart:
        cursor = self._cursor
        if method & SAME_STREAM and not (self._scaling and may_share_stream(self._shape)):
            raise FormatError("it refers to a stream that it does not have")
        source = Cursor(self._scaling) if method & SAME_SCALING else cursor
        is_near = self._version > 1 and source.peek() == near_lattice.KIND
        scaling = (near_lattice.unpack_near_lattice if is_near else unpack_scaling)(source, zones.coded_range())
        self._scaling = self._scaling if method & SAME_SCALING else scaling.pack()
        first_level = cursor.varint()
        if first_level > MAX_LEVEL:
            raise FormatError("its first cell is out of range")
        dtype = zones.lows.dtype
        return MultiscalePart(
            scaling=scaling,
            first_level=first_level,
            reference=Reference.parse(cursor, self._position) if chained else None,
            seams=cursor.block() if has_seams(scaling, self._edges) else None,
            corrections=Corrections(None if method & SAME_STREAM else self._stream()),
            low_bits=cursor.block() if scaling.has_low_bits else None,
            patches=Patches(NO_CELLS, np.zeros(0, dtype))
            if method & NO_PATCHES
            else Patches.parse(cursor, dtype, zones.labels.size),
        )

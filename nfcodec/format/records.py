"""A record holds one plane of one chunk. This is the one place where records are written and parsed.

Spec: 6, Records and zones, and the table that opens 7, The multiscale model.
"""

from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.frames import pack_values, unpack_values
from nfcodec.format.multiscale.scaling import MAX_LEVEL, FloatBits, Scaling, unpack_scaling
from nfcodec.format.patches import Patches
from nfcodec.format.tiling import Edges
from nfcodec.format.wire import Cursor, block, varint
from nfcodec.format.zones import Zones

RAW, ZONED = range(2)


class RawRecord(NamedTuple):
    cells: np.ndarray
    zstd_level: int = 9


class MultiscalePart(NamedTuple):
    scaling: Scaling
    first_level: int
    seams: bytes | None  # None unless the plane `has_seams`.
    corrections: bytes
    low_bits: bytes | None  # None unless the scaling is FloatBits.
    patches: Patches


class ZonedRecord(NamedTuple):
    zones: Zones
    multiscale: MultiscalePart | None = None  # None in a field, and where no zone is coded.


Record = RawRecord | ZonedRecord


def has_seams(scaling: Scaling, edges: Edges) -> bool:
    """A lossless tile has no error that could jump at its edges."""
    return any(edges) and not scaling.lossless


def _pack_multiscale(part: MultiscalePart) -> bytes:
    blocks = [block(data) for data in (part.seams, part.corrections, part.low_bits) if data is not None]
    return b"".join([part.scaling.pack(), varint(part.first_level), *blocks, part.patches.pack()])


def _parse_multiscale(cursor: Cursor, zones: Zones, edges: Edges) -> MultiscalePart:
    scaling = unpack_scaling(cursor, zones.coded_range())
    first_level = cursor.varint()
    if first_level > MAX_LEVEL:
        raise FormatError("its first cell is out of range")
    return MultiscalePart(
        scaling=scaling,
        first_level=first_level,
        seams=cursor.block() if has_seams(scaling, edges) else None,
        corrections=cursor.block(),
        low_bits=cursor.block() if isinstance(scaling, FloatBits) else None,
        patches=Patches.parse(cursor, zones.lows.dtype, zones.labels.size),
    )


def pack_record(record: Record) -> bytes:
    if isinstance(record, RawRecord):
        return bytes([RAW]) + block(pack_values(record.cells, record.zstd_level))
    return bytes([ZONED]) + record.zones.pack() + (_pack_multiscale(record.multiscale) if record.multiscale else b"")


def parse_record(cursor: Cursor, dtype: np.dtype, shape: tuple[int, int], edges: Edges, multiscale: bool) -> Record:
    """With `multiscale`, coded zones are followed by that model's part."""
    method = cursor.byte()
    if method == RAW:
        return RawRecord(unpack_values(cursor.block(), dtype, shape[0] * shape[1]).reshape(shape))
    if method != ZONED:
        raise FormatError(f"it uses method {method}, which is unknown here")
    zones = Zones.unpack(cursor, dtype, shape)
    return ZonedRecord(zones, _parse_multiscale(cursor, zones, edges) if multiscale and zones.any_coded else None)

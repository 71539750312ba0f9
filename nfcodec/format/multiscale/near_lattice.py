"""Floats that lie near the points of a lattice. Spec: 7, Scaling.

The walk codes each cell's nearest point. The last places that remain mostly follow from that point, so a table holds
them once for each point in use. The cells that differ from the table are listed.
"""

import struct

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.multiscale.scaling import SMALLEST_ORIGIN, SMALLEST_STEP, Scaling
from nfcodec.format.wire import Cursor, block, varint
from nfcodec.format.zones import bits_of

KIND = 3
MAX_POINTS = 2**22
MAX_DIFFERENCE = 2**62  # Of an integer stream.
PARAMETERS = struct.Struct("<?dd")


class NearLattice(Scaling):
    has_low_bits = True

    def __init__(self, span: np.ndarray, widened: bool, spacing: float, phase: float) -> None:
        """`widened` cells are float32 held as float64. The first point is `phase` from the lowest cell."""
        self.span = span
        self.multiplier = spacing
        self.levels_per_bin = 1
        self._widened = widened
        self._phase = phase
        self.origin = float(span[0]) + phase
        self._float_type = np.dtype(np.float32) if widened else span.dtype

    @property
    def in_range(self) -> bool:
        low, phase = abs(float(self.span[0])), abs(self._phase)
        normal = all(size == 0 or size >= SMALLEST_ORIGIN for size in (low, phase))
        is_zero_or_normal = normal and (low or not bits_of(self.span)[0] << 1)
        return (
            bool(is_zero_or_normal and phase <= self.multiplier and SMALLEST_STEP <= self.multiplier < np.inf)
            and 0 <= self.top < MAX_POINTS
        )

    def _point_bits(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = points * self.multiplier + self.origin
            return bits_of(np.where(np.abs(values) < SMALLEST_ORIGIN, 0, values).astype(self._float_type))

    def _points(self, levels: np.ndarray, coded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's point, and the points that coded cells use."""
        points = np.fmin(np.fmax(levels, 0), self.top).astype(np.intp).ravel()
        used = np.zeros(int(self.top) + 1, bool)
        used[points if coded.all() else points[coded.ravel()]] = True
        return points, np.flatnonzero(used)

    def pack_low_bits(self, cells: np.ndarray, coded: np.ndarray) -> bytes:
        points, used = self._points(self.levels(cells), coded)
        with np.errstate(all="ignore"):
            differences = bits_of(cells.astype(self._float_type)).ravel() - self._point_bits(points)
        # The few that no stream can hold are left to patches.
        differences[~coded.ravel() | (np.abs(differences.astype(float)) >= MAX_DIFFERENCE / 4)] = 0
        if not differences.any():
            return b""
        # Of the cells at a point, the one nearest to it is the least likely to have been edited.
        order = np.flatnonzero(coded)
        octaves = np.log2(np.abs(differences[order].astype(np.float32)) + 1).astype(np.int8)
        order = order[np.argsort(-octaves, kind="stable")]
        table = np.zeros(int(self.top) + 1, differences.dtype)
        table[points[order]] = differences[order]
        rest = np.where(coded.ravel(), differences - table[points], 0)
        with_table = _pack_differences(table[used], rest)
        if np.count_nonzero(rest) <= np.count_nonzero(differences) / 8:
            return with_table
        return min(with_table, _pack_differences(None, differences), key=len)

    def cells_with(self, levels: np.ndarray, coded: np.ndarray, low_bits: bytes | None) -> np.ndarray:
        """With no `low_bits`, each cell is its point."""
        points, used = self._points(levels, coded)
        bits = self._point_bits(points)
        cursor = Cursor(low_bits or b"")
        if cursor.remaining and (stream := cursor.block()):
            table = np.zeros(int(self.top) + 1, bits.dtype)
            table[used] = unpack_integers(stream, np.zeros(len(used), np.int64))
            bits += table[points]
        if cursor.remaining:
            if (count := cursor.varint()) > len(points):
                raise FormatError("it lists more cells than it has")
            gaps, differences = unpack_integers(cursor.rest(), np.repeat([0, 1], count)).reshape(2, -1)
            places = np.cumsum(gaps + 1) - 1
            if count and (gaps.min() < 0 or max(gaps.max(), places[-1]) >= len(points)):
                raise FormatError("a listed cell is outside its tile")
            bits[places] += differences.astype(bits.dtype)
        cells = bits.view(self._float_type).reshape(levels.shape)
        if not self._widened:
            return cells
        with np.errstate(all="ignore"):
            # CPUs differ in how they widen the others.
            normal = (np.abs(cells) >= np.finfo(np.float32).tiny) & np.isfinite(cells)
            return np.where(normal, cells, 0).astype(self.span.dtype)

    def pack(self) -> bytes:
        return bytes([KIND]) + PARAMETERS.pack(self._widened, self.multiplier, self._phase)


def _pack_differences(table: np.ndarray | None, differences: np.ndarray) -> bytes:
    places = np.flatnonzero(differences)
    packed = block(b"" if table is None else pack_integers(table, np.zeros(len(table), np.int64)) or b"\0")
    if not len(places):
        return packed
    listed = np.concatenate([np.diff(places, prepend=-1) - 1, differences[places]])
    return packed + varint(len(places)) + pack_integers(listed, np.repeat([0, 1], len(places)))


def unpack_near_lattice(cursor: Cursor, span: np.ndarray) -> Scaling:
    cursor.byte()
    scaling = NearLattice(span, *PARAMETERS.unpack(cursor.take(PARAMETERS.size))) if span.dtype.kind == "f" else None
    if scaling is None or not scaling.in_range:
        raise FormatError("its scaling is not valid")
    return scaling

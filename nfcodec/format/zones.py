"""Zones: each cell of a tile has a label, and each label an interval that the decoded cell is clamped to.

An interval of one value makes cells exact at no cost in network time: nodata, NaN, sea, classes. Wider ones
keep cells inside the data's range and on their side of nodata and of sea level.

Spec: 6, Records and zones.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.labels import pack_labels, unpack_labels
from nfcodec.format.wire import Cursor, block, signed_varint
from nfcodec.jit.decorators import inlined, kernel

# The model codes the cell; it is exact and helps predict its neighbours; it is exact and does not.
CODED, GIVEN, HOLE = range(3)
MAX_ZONES = 256
STRETCH = 256  # Cells that are clamped as one vector loop if they share a zone.


def bits_of(values: np.ndarray) -> np.ndarray:
    return values.view(f"i{values.itemsize}")


def _flips(dtype: np.dtype) -> tuple[int, int]:
    """What turns bits into integers in the values' order: flips for every value, and for negative ones."""
    sign = -1 << (8 * dtype.itemsize - 1)
    return (sign if dtype.kind == "u" else 0), (~sign if dtype.kind == "f" else 0)


@inlined
def _rank(bits: int, flips: tuple[int, int]) -> int:
    return bits ^ flips[0] ^ (flips[1] if bits < 0 else 0)


@inlined
def _clamped(bits: int, low: int, high: int, flips: tuple[int, int]) -> int:
    return _rank(min(max(_rank(bits, flips), _rank(low, flips)), _rank(high, flips)), flips)


@kernel
def _confine(
    cells: np.ndarray, labels: np.ndarray, lows: np.ndarray, highs: np.ndarray, flips: tuple[int, int]
) -> None:
    # On bits, so that signed zeros, NaN payloads and subnormals come out the same everywhere.
    for start in range(0, len(cells), STRETCH):
        stretch = cells[start : start + STRETCH]
        stretch_labels = labels[start : start + STRETCH]
        differences = np.uint8(0)
        for at in range(len(stretch_labels)):
            differences = np.uint8(differences | stretch_labels[at] ^ stretch_labels[0])
        if differences:
            for at in range(len(stretch_labels)):
                stretch[at] = _clamped(stretch[at], lows[stretch_labels[at]], highs[stretch_labels[at]], flips)
        else:
            low = lows[stretch_labels[0]]
            high = highs[stretch_labels[0]]
            for at in range(len(stretch_labels)):
                stretch[at] = _clamped(stretch[at], low, high, flips)


@kernel
def _look_up(table: np.ndarray, labels: np.ndarray, found: np.ndarray) -> None:
    for at in range(len(labels)):
        found[at] = table[labels[at]]


def extremes(values: np.ndarray) -> np.ndarray:
    """The lowest and highest of finite values, with -0.0 below 0.0."""
    if values.dtype.kind != "f":
        return np.array([values.min(), values.max()])
    bits = bits_of(values)
    least = bits.min()
    most = bits.max()
    low = least if least >= 0 else bits.view(f"u{bits.itemsize}").max().view(bits.dtype)
    return np.array([low, most if most >= 0 else least]).view(values.dtype)


@dataclass(frozen=True)
class Zones:
    labels: np.ndarray
    roles: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, zones: list[tuple[int, np.ndarray]]) -> "Zones":
        """From each zone's role and its one or two bounds."""
        lows, highs = (np.concatenate([bounds[end] for _, bounds in zones]) for end in (slice(1), slice(-1, None)))
        return cls(labels, np.array([role for role, _ in zones], np.uint8), lows, highs)

    @property
    def any_coded(self) -> bool:
        return CODED in self.roles.tobytes()

    def coded_range(self) -> np.ndarray:
        coded = self.roles == CODED
        if (
            np.count_nonzero(coded) == 1
            and (span := np.concatenate([self.lows[coded], self.highs[coded]]))[0] < span[1]
        ):
            return span
        return extremes(np.concatenate([self.lows[coded], self.highs[coded]]))

    def thinned(self, grid: int) -> "Zones":
        """For every 2^grid-th row and column."""
        if not grid:
            return self
        return Zones(np.ascontiguousarray(self.labels[:: 2**grid, :: 2**grid]), self.roles, self.lows, self.highs)

    def narrowed(self, span: np.ndarray) -> "Zones":
        """With the coded zones cut to `span`."""
        lows = self.lows.copy()
        highs = self.highs.copy()
        for bounds in (lows, highs):
            bounds[self.roles == CODED] = bounds[self.roles == CODED].clip(*span)
        return Zones(self.labels, self.roles, lows, highs)

    def cell_roles(self) -> np.ndarray:
        roles = np.full(self.labels.shape, self.roles[0])
        if len(self.roles) > 1:
            _look_up(self.roles, self.labels.ravel(), roles.ravel())
        return roles

    def confine(self, cells: np.ndarray) -> np.ndarray:
        cells = np.ascontiguousarray(cells)
        _confine(
            bits_of(cells).ravel(), self.labels.ravel(), bits_of(self.lows), bits_of(self.highs), _flips(cells.dtype)
        )
        return cells

    @cached_property
    def label_map(self) -> bytes:
        return block(pack_labels(self.labels, len(self.roles))) if len(self.roles) > 1 else b""

    def has_labels_of(self, other: "Zones") -> bool:
        alike = len(self.roles) == len(other.roles) > 1 and self.lows.dtype == other.lows.dtype
        return alike and np.array_equal(self.labels, other.labels)

    def pack_bounds(self) -> bytes:
        bounds = np.stack([self.lows, self.highs], axis=1).astype(self.lows.dtype.newbyteorder("<"))
        pairs = zip(self.roles, bounds, strict=True)
        entries = [bytes([role]) + pair[: 2 if role == CODED else 1].tobytes() for role, pair in pairs]
        return bytes([len(entries) - 1]) + b"".join(entries)

    def _bound_bits(self) -> list[list[int]]:
        return [*map(list, zip(bits_of(self.lows).tolist(), bits_of(self.highs).tolist(), strict=True))]

    def pack_moves(self, earlier: "Zones") -> bytes | None:
        """How far the bits of the coded zones' bounds are from an earlier record's. None unless that is shorter."""
        if self.lows.dtype != earlier.lows.dtype or self.roles.tobytes() != earlier.roles.tobytes():
            return None
        moves = []
        for role, now, before in zip(self.roles, self._bound_bits(), earlier._bound_bits(), strict=True):
            if role == CODED:
                moves += [now[0] - before[0], now[1] - before[1]]
            elif now != before:
                return None
        shift = min(((move & -move).bit_length() - 1 for move in moves if move), default=0)
        if any(abs(move >> shift) >= 2**61 for move in moves):
            return None
        packed = bytes([shift]) + b"".join(signed_varint(move >> shift) for move in moves) if moves else b""
        return packed if len(packed) < 2 + len(moves) * self.lows.itemsize + 2 * len(self.roles) - 2 else None

    def _moved(self, cursor: Cursor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bits = self._bound_bits()
        shift = cursor.byte() if self.any_coded else 0
        for role, pair in zip(self.roles.tolist(), bits, strict=True):
            if role == CODED:
                pair[:] = [bound + (cursor.signed_varint() << shift) for bound in pair]
        size = self.lows.itemsize
        wrapped = [[bound % 2 ** (8 * size) for bound in side] for side in zip(*bits, strict=True)]
        lows, highs = np.array(wrapped, f"u{size}").view(self.lows.dtype)
        return self.roles, lows, highs

    @classmethod
    def unpack(
        cls, cursor: Cursor, dtype: np.dtype, shape: tuple[int, int], similar: "Zones | None", labelled: "Zones | None"
    ) -> "Zones":
        """The bounds may be moves from those of `similar`, and the labels those of `labelled`."""
        roles, lows, highs = similar._moved(cursor) if similar else _read_bounds(cursor, dtype)
        for role, low, high in zip(roles.tolist(), lows.tolist(), highs.tolist(), strict=True):
            if role > HOLE or (role != HOLE and not -math.inf < low <= high < math.inf):
                raise FormatError("a zone is not valid")
        if labelled:
            if len(labelled.roles) != len(roles):
                raise FormatError("it refers to zones that it does not have")
            return cls(labelled.labels, roles, lows, highs)
        labels = unpack_labels(cursor.block(), shape, len(roles)) if len(roles) > 1 else np.zeros(shape, np.uint8)
        return cls(labels, roles, lows, highs)


def _read_bounds(cursor: Cursor, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = cursor.byte() + 1
    roles = np.empty(count, np.uint8)
    bounds = np.empty((2, count), dtype)
    for zone in range(count):
        roles[zone] = role = cursor.byte()
        bounds[:, zone] = cursor.array(dtype, 2 if role == CODED else 1)
    return roles, bounds[0], bounds[1]

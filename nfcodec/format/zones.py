"""Zones: each cell of a tile has a label, and each label an interval that the decoded cell is clamped to.

An interval of one value makes cells exact at no cost in network time: nodata, NaN, sea, classes. Wider ones
keep cells inside the data's range and on their side of nodata and of sea level.

Spec: 6, Records and zones.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.labels import pack_labels, unpack_labels
from nfcodec.format.wire import Cursor, block, signed_varint
from nfcodec.jit.decorators import inlined, kernel

# The model codes the cell; it is exact and helps predict its neighbours; it is exact and does not.
CODED, GIVEN, HOLE = range(3)
MAX_ZONES = 256
STRETCH = 64  # Cells that are treated in one vector loop if they share a zone.
_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def bits_of(values: np.ndarray) -> np.ndarray:
    return values.view(_SIGNED[values.itemsize])


@cache
def _flips(dtype: np.dtype) -> np.ndarray:
    """What turns bits into integers in the values' order: flips for every value, and for negative ones."""
    sign = -1 << (8 * dtype.itemsize - 1)
    return np.array([sign if dtype.kind == "u" else 0, ~sign if dtype.kind == "f" else 0], _SIGNED[dtype.itemsize])


@lru_cache(maxsize=16)
def one_zone_labels(shape: tuple[int, ...]) -> np.ndarray:
    """They are shared, and must stay as they are."""
    return np.zeros(shape, np.uint8)


@inlined
def _rank(bits: int, always: int, if_negative: int) -> int:
    """It keeps the type of `bits`, so that a vector holds more of them."""
    return type(bits)(bits ^ always ^ (if_negative if bits < 0 else 0))


@inlined
def _clamped(bits: int, low: int, high: int, always: int, if_negative: int) -> int:
    rank = max(_rank(bits, always, if_negative), _rank(low, always, if_negative))
    return _rank(min(rank, _rank(high, always, if_negative)), always, if_negative)


@inlined
def is_uniform(labels: np.ndarray) -> bool:
    differences = np.uint8(0)
    for at in range(len(labels)):
        differences = np.uint8(differences | labels[at] ^ labels[0])
    return not differences


@kernel
def _confine(cells: np.ndarray, labels: np.ndarray, lows: np.ndarray, highs: np.ndarray, flips: np.ndarray) -> None:
    # On bits, so that signed zeros, NaN payloads and subnormals come out the same everywhere.
    always = flips[0]
    if_negative = flips[1]
    step = STRETCH if len(lows) > 1 else len(cells)
    for start in range(0, len(cells), step):
        stretch = cells[start : start + step]
        stretch_labels = labels[start : start + step]
        if len(lows) == 1 or is_uniform(stretch_labels):
            low = lows[stretch_labels[0]]
            high = highs[stretch_labels[0]]
            for at in range(len(stretch)):
                stretch[at] = _clamped(stretch[at], low, high, always, if_negative)
        else:
            for at in range(len(stretch)):
                label = stretch_labels[at]
                stretch[at] = _clamped(stretch[at], lows[label], highs[label], always, if_negative)


@kernel
def _look_up(table: np.ndarray, labels: np.ndarray, found: np.ndarray) -> None:
    for start in range(0, len(labels), STRETCH):
        stretch = found[start : start + STRETCH]
        stretch_labels = labels[start : start + STRETCH]
        if is_uniform(stretch_labels):
            value = table[stretch_labels[0]]
            for at in range(len(stretch)):
                stretch[at] = value
        else:
            for at in range(len(stretch)):
                stretch[at] = table[stretch_labels[at]]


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
        roles = self.roles.tobytes()
        zone = roles.index(CODED)
        if roles.count(CODED) == 1 and self.lows[zone] < self.highs[zone]:
            return np.array((self.lows[zone], self.highs[zone]), self.lows.dtype)
        coded = self.roles == CODED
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
        roles = np.empty(self.labels.shape, np.uint8)
        if len(self.roles) > 1:
            _look_up(self.roles, self.labels.ravel(), roles.ravel())
        else:
            roles.fill(self.roles[0])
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
        stored = self.lows.dtype.newbyteorder("<")
        lows, highs = (bounds.astype(stored).tobytes() for bounds in (self.lows, self.highs))
        packed = bytes([len(self.roles) - 1])
        for zone, role in enumerate(self.roles.tolist()):
            place = slice(zone * stored.itemsize, (zone + 1) * stored.itemsize)
            packed += bytes([role]) + lows[place] + (highs[place] if role == CODED else b"")
        return packed

    def _bound_bits(self) -> list[list[int]]:
        return [*map(list, zip(bits_of(self.lows).tolist(), bits_of(self.highs).tolist(), strict=True))]

    def pack_moves(self, earlier: "Zones") -> bytes | None:
        """How far the bits of the coded zones' bounds are from an earlier record's. None unless that is shorter."""
        if self.lows.dtype != earlier.lows.dtype or self.roles.tobytes() != earlier.roles.tobytes():
            return None
        moves = []
        for role, now, before in zip(self.roles.tolist(), self._bound_bits(), earlier._bound_bits(), strict=True):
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
        shift = cursor.byte() if self.any_coded else 0
        size = self.lows.itemsize
        lows = bits_of(self.lows).tolist()
        highs = bits_of(self.highs).tolist()
        for zone, role in enumerate(self.roles.tolist()):
            if role == CODED:
                lows[zone] += cursor.signed_varint() << shift
                highs[zone] += cursor.signed_varint() << shift
        wrapped = np.array([bits & ((1 << 8 * size) - 1) for bits in lows + highs], f"u{size}").view(self.lows.dtype)
        return self.roles, wrapped[: len(lows)], wrapped[len(lows) :]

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
        labels = unpack_labels(cursor.block(), shape, len(roles)) if len(roles) > 1 else one_zone_labels(shape)
        return cls(labels, roles, lows, highs)


def _read_bounds(cursor: Cursor, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    roles = bytearray()
    lows = highs = b""
    for _ in range(cursor.byte() + 1):
        roles.append(cursor.byte())
        low = cursor.take(dtype.itemsize)
        lows += low
        highs += cursor.take(dtype.itemsize) if roles[-1] == CODED else low
    bounds = Cursor(lows + highs).array(dtype, 2 * len(roles))
    return np.frombuffer(roles, np.uint8), bounds[: len(roles)], bounds[len(roles) :]

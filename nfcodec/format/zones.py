"""Zones: each cell of a tile has a label, and each label an interval that the decoded cell is clamped to.

An interval of one value makes cells exact at no cost in network time: nodata, NaN, sea, classes. Wider ones
keep cells inside the data's range and on their side of nodata and of sea level.

Spec: 6, Records and zones.
"""

from dataclasses import dataclass

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.labels import pack_labels, unpack_labels
from nfcodec.format.wire import Cursor, block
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
        return CODED in self.roles

    def coded_range(self) -> np.ndarray:
        coded = self.roles == CODED
        return extremes(np.concatenate([self.lows[coded], self.highs[coded]]))

    def thinned(self, grid: int) -> "Zones":
        """For every 2^grid-th row and column."""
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

    def pack(self) -> bytes:
        bounds = np.stack([self.lows, self.highs], axis=1).astype(self.lows.dtype.newbyteorder("<"))
        entries = [
            bytes([role]) + pair[: 2 if role == CODED else 1].tobytes()
            for role, pair in zip(self.roles, bounds, strict=True)
        ]
        label_map = block(pack_labels(self.labels, len(entries))) if len(entries) > 1 else b""
        return b"".join([bytes([len(entries) - 1]), *entries, label_map])

    @classmethod
    def unpack(cls, cursor: Cursor, dtype: np.dtype, shape: tuple[int, int]) -> "Zones":
        zones = []
        for _ in range(cursor.byte() + 1):
            role = cursor.byte()
            bounds = cursor.array(dtype, 2 if role == CODED else 1)
            if role > HOLE or (role != HOLE and not (np.isfinite(bounds).all() and bounds[0] <= bounds[-1])):
                raise FormatError("a zone is not valid")
            zones.append((role, bounds))
        labels = unpack_labels(cursor.block(), shape, len(zones)) if len(zones) > 1 else np.zeros(shape, np.uint8)
        return cls.of(labels, zones)

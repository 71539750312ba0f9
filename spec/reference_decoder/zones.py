"""Section 6: zones, and confining cells to them."""

from dataclasses import dataclass

import numpy as np

from .conventions import Reader, require
from .labels import LabelMap

CODED, GIVEN, HOLE = 0, 1, 2


@dataclass
class Zones:
    roles: np.ndarray  # This and the bounds have an entry for each zone.
    lows: np.ndarray
    highs: np.ndarray
    labels: np.ndarray  # Each cell's zone.

    def coded_range(self) -> tuple[np.generic, np.generic]:
        """LOW and HIGH."""
        lows, highs = self.lows[self.roles == CODED], self.highs[self.roles == CODED]
        return lows[order(lows).argmin()], highs[order(highs).argmax()]

    def confine(self, cells: np.ndarray) -> np.ndarray:
        low, high = self.lows[self.labels], self.highs[self.labels]
        cells = np.where(order(cells) < order(low), low, cells)
        return np.where(order(cells) > order(high), high, cells)


def order(values: np.ndarray) -> np.ndarray:
    """Integers that sort as the values do, and that also give -0.0 and each NaN a place of its own."""
    if values.dtype.kind != "f":
        return values
    bits = values.view(f"i{values.itemsize}")
    magnitude = bits & np.iinfo(bits.dtype).max
    return np.where(bits < 0, -1 - magnitude, magnitude)


def read_bounds(reader: Reader, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    count = reader.byte() + 1
    roles = np.empty(count, np.uint8)
    bounds = np.empty((count, 2), dtype)
    for zone in range(count):
        roles[zone] = role = reader.byte()
        require(role in (CODED, GIVEN, HOLE), f"unknown zone role {role}")
        bounds[zone] = reader.values(dtype, 2 if role == CODED else 1)
    return roles, bounds


def read_moves(reader: Reader, similar: Zones) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.stack([similar.lows, similar.highs], axis=1)
    bits = bounds.view(f"u{bounds.itemsize}")
    shift = reader.byte() if CODED in similar.roles else 0
    for zone in np.flatnonzero(similar.roles == CODED):
        for end in range(2):
            bits[zone, end] = (int(bits[zone, end]) + reader.signed_varint() * 2**shift) % 2 ** (8 * bounds.itemsize)
    return similar.roles, bounds


def read_zones(
    reader: Reader, dtype: np.dtype, shape: tuple[int, int], similar: Zones | None, labelled: Zones | None
) -> Zones:
    roles, bounds = read_moves(reader, similar) if similar else read_bounds(reader, dtype)
    lows, highs = bounds.T.copy()
    require(np.isfinite(bounds[roles != HOLE]).all(), "a zone's value is not finite")
    require((order(lows) <= order(highs)).all(), "a zone's low is above its high")
    if labelled:
        require(len(labelled.roles) == len(roles), "a record refers to missing zones")
        return Zones(roles, lows, highs, labelled.labels)
    labels = LabelMap(reader.block(), len(roles)).read(*shape) if len(roles) > 1 else np.zeros(shape, int)
    return Zones(roles, lows, highs, labels)

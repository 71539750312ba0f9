"""Section 7, "Scaling", kind 3."""

import math
from dataclasses import dataclass

import numpy as np

from .adaptive import IntegerStream
from .conventions import Reader, clamp, require


@dataclass
class NearLattice:
    low: np.generic
    high: np.generic
    widened: bool
    multiplier: float
    phase: float
    width: int = 1

    def __post_init__(self) -> None:
        require(self.low.dtype.kind == "f", "only floats have a near lattice")
        sizes = abs(float(self.low)), abs(self.phase)
        in_range = 2**-60 <= self.multiplier < math.inf and sizes[1] <= self.multiplier
        require(in_range and all(size == 0 or size >= 2**-100 for size in sizes), "a near lattice is out of range")
        self.origin = float(self.low) + self.phase
        require(0 <= self.level(self.high) < 2**22, "a near lattice is out of range")

    def level(self, value: np.generic) -> float:
        return np.rint((np.float64(value) - self.origin) / self.multiplier)

    def cells(self, levels: np.ndarray, coded: np.ndarray, low_bits: bytes) -> np.ndarray:
        """For the whole box."""
        float_type = np.dtype(np.float32) if self.widened else self.low.dtype
        bits_type = np.dtype(f"u{float_type.itemsize}")
        points = clamp(levels, 0, self.level(self.high)).astype(int).ravel()
        values = points * self.multiplier + self.origin
        bits = np.where(abs(values) < 2**-100, 0, values).astype(float_type).view(bits_type).tolist()

        reader = Reader(low_bits)
        if not reader.at_end() and (table_bytes := reader.block()):
            stream = IntegerStream(table_bytes)
            table = {point: stream.read(0) for point in sorted(set(points[coded.ravel()]))}
            bits = [cell + table.get(point, 0) for cell, point in zip(bits, points, strict=True)]
        if not reader.at_end():
            count = reader.varint()
            require(count <= len(bits), "more listed cells than cells")
            stream = IntegerStream(reader.rest())
            position = -1
            for gap in [stream.read(0) for _ in range(count)]:
                position += gap + 1
                require(gap >= 0 and position < len(bits), "a listed cell is outside the box")
                bits[position] += stream.read(1)

        cells = np.array([cell % 2 ** (8 * bits_type.itemsize) for cell in bits], bits_type).view(float_type)
        if self.widened:
            cells = np.where(np.isfinite(cells) & (abs(cells) >= 2**-126), cells, 0).astype(self.low.dtype)
        return cells.reshape(levels.shape)

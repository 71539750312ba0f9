"""Section 9: coordinate fields."""

import numpy as np

from .container import Box
from .conventions import Reader, clamp, require
from .header import Architecture, FieldModel, Plane
from .networks import read_network, turn, weighted_sums


class Field:
    def __init__(self, settings: FieldModel, architecture: Architecture, weights: bytes, frequencies: bytes) -> None:
        self.settings = settings
        self.network = read_network(weights, architecture, skip_rows=0)
        reader = Reader(frequencies)
        shape = (settings.frequencies, len(settings.coordinates))
        self.frequencies = reader.values(np.float16, shape[0] * shape[1]).astype(np.float32).reshape(shape)
        require(reader.at_end(), "bytes follow the frequencies")
        require(np.isfinite(self.frequencies).all(), "a frequency is not finite")

    def cells(self, plane: Plane, box: Box) -> np.ndarray:
        """The plane's cells, not yet confined."""
        require(plane.number < len(self.settings.scales), "a field's mask has a coded zone")
        rows = box.top + np.arange(box.shape[0]) + 0.5
        columns = box.left + np.arange(box.shape[1]) + 0.5
        y = np.stack([self.network.forward(self.inputs(row, columns))[plane.number] for row in rows])
        y = clamp(np.where(abs(y) >= 2**-60, y, 0), -(2.0**60), 2.0**60)
        values = y.astype(np.float64) * self.settings.scales[plane.number] + self.settings.offsets[plane.number]
        return values.astype(plane.dtype) if plane.dtype.kind == "f" else to_integers(values, plane.dtype)

    def inputs(self, row: float, columns: np.ndarray) -> np.ndarray:
        axes = self.axes(row, columns)
        if len(self.frequencies) == 0:
            return axes
        t = weighted_sums(np.zeros(len(self.frequencies), np.float32), self.frequencies, axes)
        return np.concatenate([turn(t), turn(t + 0.25)])

    def axes(self, row: float, columns: np.ndarray) -> np.ndarray:
        x = self.settings.columns[0] + columns * self.settings.columns[1]
        y = np.full_like(x, self.settings.rows[0] + row * self.settings.rows[1])
        if self.settings.coordinates == "x":
            return np.stack([f32(x)])
        if self.settings.coordinates == "xy":
            return np.stack([f32(x), f32(y)])
        radius = turn(f32(y + 0.25))
        return np.stack([radius * turn(f32(x + 0.25)), radius * turn(f32(x)), turn(f32(y))])


def f32(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32)


def to_integers(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    limits = np.iinfo(dtype)
    highest = float(limits.max)
    if highest > limits.max:  # The highest 64-bit integers round up, out of their range.
        highest = np.nextafter(highest, 0)
    return clamp(np.rint(values), float(limits.min), highest).astype(dtype)

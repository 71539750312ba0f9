"""Single cells that are stored exactly, because the model misses their bound. Spec: 7, The multiscale model."""

from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.wire import Cursor, block, varint


class Patches(NamedTuple):
    positions: np.ndarray  # In the flattened box, rising.
    values: np.ndarray

    def apply(self, cells: np.ndarray) -> None:
        if len(self.positions):
            cells.put(self.positions, self.values)

    def thinned(self, grid: int, columns: int) -> "Patches":
        """Those on every 2^grid-th row and column of a box with this many columns, with their positions there."""
        if not (grid and len(self.positions)):
            return self
        row, column = np.divmod(self.positions, columns)
        kept = (row | column) % 2**grid == 0
        return Patches(((row >> grid) * -(-columns >> grid) + (column >> grid))[kept], self.values[kept])

    def pack(self) -> bytes:
        if not len(self.positions):
            return varint(0)
        gaps = pack_integers(np.diff(self.positions, prepend=0), np.zeros_like(self.positions))
        values = self.values.astype(self.values.dtype.newbyteorder("<"))
        return varint(len(self.positions)) + block(gaps) + values.tobytes()

    @classmethod
    def parse(cls, cursor: Cursor, dtype: np.dtype, cells: int) -> "Patches":
        count = cursor.varint()
        if not count:
            return cls(np.zeros(0, np.int64), np.zeros(0, dtype))
        gaps = cursor.block()
        values = cursor.array(dtype, count)
        positions = np.cumsum(unpack_integers(gaps, np.zeros(count, np.int64)))
        if positions[0] < 0 or positions.max() >= cells or (positions[1:] <= positions[:-1]).any():
            raise FormatError("a patch is outside its tile or out of order")
        return cls(positions, values)

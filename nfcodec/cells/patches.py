"""Single cells that are stored exactly, because the model misses their bound."""

import numpy as np

from nfcodec.container.wire import Cursor, block, varint
from nfcodec.entropy.integers import pack_integers, unpack_integers
from nfcodec.errors import FormatError


def pack_patches(cells: np.ndarray, positions: np.ndarray) -> bytes:
    if not len(positions):
        return varint(0)
    gaps = pack_integers(np.diff(positions, prepend=0), np.zeros_like(positions))
    return varint(len(positions)) + block(gaps) + cells.take(positions).astype(cells.dtype.newbyteorder("<")).tobytes()


def apply_patches(cursor: Cursor, cells: np.ndarray) -> None:
    if count := cursor.varint():
        gaps, values = cursor.block(), cursor.array(cells.dtype, count)
        positions = np.cumsum(unpack_integers(gaps, np.zeros(count, np.int64)))
        if positions[0] < 0 or positions.max() >= cells.size or (positions[1:] <= positions[:-1]).any():
            raise FormatError("a patch is outside its tile or out of order")
        cells.put(positions, values)

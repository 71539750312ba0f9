"""Section 7, "Seams": lines that two tiles both store, so that they agree where they meet."""

from collections.abc import Iterator

import numpy as np

from .adaptive import IntegerStream
from .container import Box
from .conventions import clamp
from .scaling import MAX_LEVEL, Linear

Line = tuple[int | slice, int | slice]  # An index into the box.
END_GROUP = 6


def shared_lines(box: Box) -> list[tuple[Line, int]]:
    """Each shared line and its length."""
    rows, columns = box.shape
    edges = [
        (box.shares_first_row, np.s_[0, :], columns),
        (box.shares_first_column, np.s_[:, 0], rows),
        (box.shares_last_row, np.s_[-1, :], columns),
        (box.shares_last_column, np.s_[:, -1], rows),
    ]
    return [(line, length) for shared, line, length in edges if shared]


def read_seams(block: bytes, box: Box, seam_step: float, scaling: Linear) -> Iterator[tuple[Line, np.ndarray]]:
    """Each shared line and its levels."""
    stream = IntegerStream(block)
    for line, length in shared_lines(box):
        v = read_line(stream, length - 1)
        levels = (v * seam_step * scaling.divisor - scaling.origin) / scaling.multiplier
        yield line, clamp(levels, -MAX_LEVEL, MAX_LEVEL)


def read_line(stream: IntegerStream, last: int) -> np.ndarray:
    v = np.zeros(last + 1)
    v[0] = float(stream.read(END_GROUP))
    inner = [(n, i) for n in range(14, -1, -1) for i in range(2**n, last, 2 * 2**n)]
    indices = [float(stream.read(min(n, 5))) for n, _ in inner]
    if last > 0:
        v[last] = v[0] + float(stream.read(END_GROUP))
    for (n, i), index in zip(inner, indices, strict=True):
        s = 2**n
        a, b = i - s, min(i + s, last)
        prediction = v[a] + (v[b] - v[a]) * s / (b - a)
        if a >= 2 * s and i + 3 * s <= last:
            prediction = prediction + (v[a] + v[b] - (v[i - 3 * s] + v[i + 3 * s])) / 16
        v[i] = prediction + index
    return v

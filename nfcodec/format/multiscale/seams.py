"""The lines of cells that neighbouring tiles share.

A line is coded from itself alone, so both tiles get the same values and grow their insides from them. At
coarse bounds the error is smooth, and would otherwise jump at a tile's edge.

Spec: 7, Seams.
"""

import numpy as np

from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.tiling import Edges
from nfcodec.jit.decorators import kernel

LINES = (np.s_[0, :], np.s_[:, 0], np.s_[-1, :], np.s_[:, -1])  # In the order of Edges.
END_GROUP = 6


@kernel
def _walk_line(line: np.ndarray, indices: np.ndarray, groups: np.ndarray, encoding: bool) -> None:
    """`line` is in steps. The ends are whole steps; the cells between follow, coarse to fine."""
    last = len(line) - 1
    if encoding:
        indices[0] = np.rint(line[0])
        indices[last] = np.rint(line[last]) - (np.rint(line[0]) if last else 0)
    line[last] = np.float64(indices[0]) + (indices[last] if last else 0)
    line[0] = indices[0]
    groups[0] = END_GROUP
    groups[last] = END_GROUP
    count = 1
    for grid in range(14, -1, -1):
        spacing = 1 << grid
        for cell in range(spacing, last, 2 * spacing):
            before = cell - spacing
            after = min(cell + spacing, last)
            prediction = line[before] + (line[after] - line[before]) * spacing / (after - before)
            if before >= 2 * spacing and cell + 3 * spacing <= last:
                outer = line[cell - 3 * spacing] + line[cell + 3 * spacing]
                prediction += (line[before] + line[after] - outer) / 16
            if encoding:
                indices[count] = np.rint(line[cell] - prediction)
            line[cell] = prediction + indices[count]
            groups[count] = min(grid, END_GROUP - 1)
            count += 1


def shared_lines(edges: Edges) -> list[tuple]:
    return [line for line, shared in zip(LINES, edges, strict=True) if shared]


def _walk(lines: list[np.ndarray], indices: np.ndarray, encoding: bool) -> np.ndarray:
    groups = np.empty_like(indices)
    start = 0
    for line in lines:
        _walk_line(line, indices[start : start + len(line)], groups[start : start + len(line)], encoding)
        start += len(line)
    return groups


def encode_seams(prefiltered: list[np.ndarray], step: float) -> tuple[bytes, list[np.ndarray]]:
    """The packed lines, and their decoded values."""
    lines = [aim / step for aim in prefiltered]
    indices = np.zeros(sum(map(len, lines)), np.int64)
    groups = _walk(lines, indices, True)
    return pack_integers(indices, groups), [line * step for line in lines]


def decode_seams(data: bytes, shape: tuple[int, ...], edges: Edges, step: float) -> list[np.ndarray]:
    lines = [np.zeros(shape[1 - side % 2]) for side, shared in enumerate(edges) if shared]
    groups = _walk(lines, np.zeros(sum(map(len, lines)), np.int64), False)
    _walk(lines, unpack_integers(data, groups), False)
    with np.errstate(over="ignore"):
        return [line * step for line in lines]

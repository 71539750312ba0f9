"""The lines of cells that neighbouring tiles share.

A line is coded from itself alone, so both tiles get the same values and grow their insides from them. At
coarse bounds the error is smooth, and would otherwise jump at a tile's edge.

Spec: 7, Seams.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.tiling import Edges
from nfcodec.jit.decorators import kernel, subroutine

LINES = (np.s_[0, :], np.s_[:, 0], np.s_[-1, :], np.s_[:, -1])  # In the order of Edges.
END_GROUP = 6


@subroutine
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


@kernel
def _walk_lines(values: np.ndarray, ends: np.ndarray, indices: np.ndarray, groups: np.ndarray, encoding: bool) -> None:
    start = 0
    for end in ends:
        _walk_line(values[start:end], indices[start:end], groups[start:end], encoding)
        start = end


def shared_lines(edges: Edges) -> list[tuple]:
    return [line for line, shared in zip(LINES, edges, strict=True) if shared]


@lru_cache(maxsize=64)
def _layout(shape: tuple[int, ...], edges: Edges) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each line ends among all lines' cells, those cells' places in the box, and their indices' groups."""
    rows, columns = np.broadcast_arrays(*np.ogrid[: shape[0], : shape[1]])
    places = [rows[line] * shape[1] + columns[line] for line in shared_lines(edges)]
    ends = np.cumsum(list(map(len, places)))
    groups = np.empty(ends[-1], np.int64)
    _walk_lines(np.zeros(len(groups)), ends, np.zeros_like(groups), groups, False)
    return ends, np.concatenate(places), groups


class Seams(NamedTuple):
    places: np.ndarray  # In the flattened box. A corner may stand twice.
    values: np.ndarray


def encode_seams(values: np.ndarray, shape: tuple[int, ...], edges: Edges, step: float) -> tuple[bytes, Seams]:
    """From the values of all lines in turn. Also returns what a decoder gets."""
    ends, places, groups = _layout(shape, edges)
    steps = values / step
    indices = np.zeros_like(groups)
    _walk_lines(steps, ends, indices, np.empty_like(groups), True)
    return pack_integers(indices, groups), Seams(places, steps * step)


def decode_seams(data: bytes, shape: tuple[int, ...], edges: Edges, step: float) -> Seams:
    ends, places, groups = _layout(shape, edges)
    steps = np.empty(len(groups))
    _walk_lines(steps, ends, unpack_integers(data, groups), np.empty_like(groups), False)
    with np.errstate(over="ignore"):
        return Seams(places, steps * step)

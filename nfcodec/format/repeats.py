"""Cells that repeat a neighbour in every plane of a chunk, as resampling by nearest leaves them. Spec: 6, Repeats."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.entropy.labels import pack_labels, unpack_labels
from nfcodec.format.wire import Cursor, block, varint
from nfcodec.jit.decorators import inlined, kernel

MARK = 3  # A chunk's first byte, where no record starts with it.
UNLINKED, LEFT, ABOVE, LINKS = range(4)


@inlined
def _earliness(row: int, column: int) -> int:
    """Higher for a cell of an earlier pass of the walk."""
    either = row | column
    spacing = either & -either
    return 2 * spacing + ((row & column & spacing) != 0) if either else 2**40


@kernel
def _find_originals(links: np.ndarray, originals: np.ndarray, earliest: np.ndarray) -> None:
    rows, columns = links.shape
    for row in range(rows):
        for column in range(columns):
            at = row * columns + column
            first = earliest[at] = at
            if links[row, column] == LEFT and column:
                first = originals[at - 1]
            elif links[row, column] == ABOVE and row:
                first = originals[at - columns]
            originals[at] = first
            if _earliness(row, column) > _earliness(earliest[first] // columns, earliest[first] % columns):
                earliest[first] = at
    for at in range(len(originals)):
        originals[at] = earliest[originals[at]]


@dataclass(frozen=True)
class Repeats:
    """Records hold each run of equal rows or columns once. Of the linked cells that remain, the walk codes one."""

    row_runs: np.ndarray
    column_runs: np.ndarray
    links: np.ndarray | None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_runs), len(self.column_runs)

    @property
    def has_runs(self) -> bool:
        return bool(self.row_runs.max() > 1 or self.column_runs.max() > 1)

    @cached_property
    def originals(self) -> np.ndarray | None:
        """For each cell, the place of the one among those linked with it that the walk meets first."""
        if self.links is None:
            return None
        originals, earliest = np.empty((2, self.links.size), np.int64)
        _find_originals(self.links, originals, earliest)
        return originals.reshape(self.shape)

    def expand(self, cells: np.ndarray) -> np.ndarray:
        return cells.repeat(self.column_runs, axis=1).repeat(self.row_runs, axis=0) if self.has_runs else cells

    def pack(self) -> bytes:
        runs = pack_integers(np.concatenate([self.row_runs, self.column_runs]) - 1, np.repeat([0, 1], self.shape))
        links = b"\0" if self.links is None else b"\1" + block(pack_labels(self.links, LINKS))
        return bytes([MARK]) + b"".join(map(varint, self.shape)) + block(runs) + links

    @classmethod
    def parse(cls, cursor: Cursor, box_shape: tuple[int, int]) -> "Repeats":
        cursor.byte()
        shape = cursor.varint(), cursor.varint()
        if not all(1 <= count <= side for count, side in zip(shape, box_shape, strict=True)):
            raise FormatError("its repeats do not fit its tile")
        runs = np.split(unpack_integers(cursor.block(), np.repeat([0, 1], shape)) + 1, shape[:1])
        if not all(1 <= run.min() <= run.max() <= side == run.sum() for run, side in zip(runs, box_shape, strict=True)):
            raise FormatError("its repeats do not fit its tile")
        return cls(runs[0], runs[1], unpack_labels(cursor.block(), shape, LINKS) if cursor.byte() else None)


def copy_originals(cells: np.ndarray, originals: np.ndarray | None, grid: int) -> np.ndarray:
    """`cells` are every 2^grid-th row and column. An original is never on a finer grid than its copies."""
    if originals is None:
        return cells
    if not grid:
        return cells.take(originals)
    rows, columns = np.divmod(originals[:: 2**grid, :: 2**grid], originals.shape[1])
    return np.asarray(cells[rows >> grid, columns >> grid])

"""Finds the cells of a chunk that repeat a neighbour in every plane."""

from typing import NamedTuple

import numpy as np

from nfcodec.format.repeats import ABOVE, LEFT, Repeats
from nfcodec.format.zones import bits_of
from nfcodec.jit.decorators import kernel
from nfcodec.raster.masked_cells import MaskedCells

MIN_SHARE = 0.03
# Neighbours whose difference takes fewer bits than this, over all planes, are equal by chance and cost little anyway.
MIN_SAVED_BITS = 1.85
MAX_SHORT_RUN = 8  # Longer runs are flat ground or nodata, which zones take care of.
SURVEYED_PLANES = 16
MIN_LINES = 8
SURVEYED_LINES = 8


def _equal_to_left(planes: list[MaskedCells]) -> np.ndarray:
    equal = np.zeros_like(planes[0].cells, bool)
    equal[:, 1:] = True
    for cells in _bits_and_masks(planes):
        equal[:, 1:] &= cells[:, 1:] == cells[:, :-1]
        if not equal.any():
            break
    return equal


class _Survey(NamedTuple):
    """What a few rows show."""

    may_have_runs: bool  # Of equal columns.
    pays_to_link: bool  # Cells to their left neighbours.


@kernel
def _count_repeats(bits: np.ndarray, equal: np.ndarray) -> tuple[int, int]:
    """In (planes, rows, columns): the columns that repeat the one before, and the cells in short runs of repeats."""
    planes, rows, columns = bits.shape
    short_repeats = 0
    for row in range(rows):
        run = 0
        for column in range(1, columns):
            plane = 0
            while plane < planes and bits[plane, row, column] == bits[plane, row, column - 1]:
                plane += 1
            is_equal = plane == planes
            equal[column] += is_equal
            run = (run + 1) * is_equal
            short_repeats += 0 < run <= MAX_SHORT_RUN
    repeated_columns = 0
    for column in range(columns):
        repeated_columns += equal[column] == rows
    return repeated_columns, short_repeats


@kernel
def _typical_bits(numbers: np.ndarray, step: float) -> float:
    """For each plane of (planes, cells), about what it costs to code a cell that differs from the one before."""
    total = 0.0
    for cells in numbers:
        # On floats, the smallest rises tell the lattice that they may be on.
        smallest = np.inf
        octaves = 0.0
        count = 0
        for at in range(1, len(cells)):
            rise = abs(cells[at] - cells[at - 1])
            counts = 0 < rise < np.inf
            smallest = min(smallest, rise if counts else np.inf)
            octaves += np.float64(rise).view(np.int64) / 2.0**52 - 1023 if counts else 0.0
            count += counts
        if count:
            total += np.log2(2.0 ** min(octaves / count - np.log2(max(step, smallest)), 64.0) + 1)
    return total / len(numbers)


def _survey(planes: list[MaskedCells], step: float) -> _Survey:
    rows = slice(None, None, len(planes[0].cells) // SURVEYED_LINES + 1)
    bits = np.array([cells[rows] for cells in _bits_and_masks(planes)], np.int64)
    width = bits.shape[2]
    repeated_columns, short_repeats = _count_repeats(bits, np.zeros(width, np.int64))
    share = short_repeats / bits[0].size
    saved_bits = 0.0
    if share > MIN_SHARE:
        with np.errstate(all="ignore"):
            numbers = np.array([plane.cells[rows] for plane in planes[:SURVEYED_PLANES]], np.float64)
        saved_bits = _typical_bits(numbers.reshape(len(numbers), -1), step) * len(planes)
    # Chance alone makes about one cell in twice as many bins equal.
    pays = saved_bits > MIN_SAVED_BITS and share > MIN_SHARE + 2.0 ** (0.5 - saved_bits)
    return _Survey(repeated_columns >= MIN_SHARE * width, pays)


def _bits_and_masks(planes: list[MaskedCells]) -> list[np.ndarray]:
    return [bits_of(plane.cells) for plane in planes] + [plane.mask for plane in planes if plane.mask is not None]


def _column_runs(planes: list[MaskedCells], survey: _Survey) -> np.ndarray:
    """All ones, unless many columns repeat the one before them."""
    width = planes[0].cells.shape[1]
    if survey.may_have_runs:
        runs = np.diff(np.flatnonzero(~_equal_to_left(planes).all(axis=0)), append=width)
        # A few long runs are a margin of nodata, or the sea.
        if np.count_nonzero(runs > 1) >= max(MIN_LINES, MIN_SHARE * len(runs)):
            return runs
    return np.ones(width, np.int64)


def _transposed(planes: list[MaskedCells]) -> list[MaskedCells]:
    return [plane.transposed() for plane in planes]


def reduced(plane: MaskedCells, repeats: Repeats) -> MaskedCells:
    if not repeats.has_runs:
        return plane
    return plane.crop(np.ix_(np.cumsum(repeats.row_runs) - 1, np.cumsum(repeats.column_runs) - 1))


def find_repeats(planes: list[MaskedCells], step: float, may_link: bool = True) -> Repeats | None:
    """`step` is the width of the quantizer's bins, or 0. Links help only planes that are walked."""
    turned = _transposed(planes)
    down, across = _survey(turned, step), _survey(planes, step)
    if not any((*down, *across)):
        return None
    repeats = Repeats(_column_runs(turned, down), _column_runs(planes, across), None)
    if repeats.has_runs:
        planes = [reduced(plane, repeats) for plane in planes]
        turned = _transposed(planes)
        down, across = _survey(turned, step), _survey(planes, step)
    links = np.zeros(repeats.shape, np.uint8)
    if may_link and down.pays_to_link:
        links[_equal_to_left(turned).T] = ABOVE
    if may_link and across.pays_to_link:
        links[_equal_to_left(planes) & (links == 0)] = LEFT
    if links.any():
        return Repeats(repeats.row_runs, repeats.column_runs, links)
    return repeats if repeats.has_runs else None

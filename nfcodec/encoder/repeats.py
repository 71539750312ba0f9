"""Finds the cells of a chunk that repeat a neighbour in every plane."""

import numpy as np

from nfcodec.format.repeats import ABOVE, LEFT, Repeats
from nfcodec.format.zones import bits_of
from nfcodec.raster.masked_cells import MaskedCells

MIN_SHARE = 0.03
# Neighbours that differ by fewer bins than this, over all planes, are equal by chance and cost little anyway.
MIN_BINS_APART = 12.0
MIN_LINES = 8
SURVEYED_LINES = 8


def _equal_to_left(planes: list[np.ndarray]) -> np.ndarray:
    equal = np.zeros(planes[0].shape, bool)
    equal[:, 1:] = True
    for cells in planes:
        equal[:, 1:] &= cells[:, 1:] == cells[:, :-1]
        if not equal.any():
            break
    return equal


def _single_repeats(equal: np.ndarray) -> np.ndarray:
    """Those in runs of a few cells. Longer runs are flat ground or nodata, which zones take care of."""
    padded = np.pad(equal, ((0, 0), (4, 4)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 9, axis=1)
    return np.asarray(equal & ~windows.all(axis=2))


def _column_runs(planes: list[np.ndarray]) -> np.ndarray:
    """All ones, unless many columns repeat the one before them."""
    width = planes[0].shape[1]
    ones = np.ones(width, np.int64)
    surveyed = _equal_to_left([cells[:: len(cells) // SURVEYED_LINES + 1] for cells in planes]).all(axis=0)
    if np.count_nonzero(surveyed) < MIN_SHARE * width:
        return ones
    runs = np.diff(np.flatnonzero(~_equal_to_left(planes).all(axis=0)), append=width)
    # A few long runs are a margin of nodata, or the sea.
    return runs if np.count_nonzero(runs > 1) >= max(MIN_LINES, MIN_SHARE * len(runs)) else ones


def _pays_to_link(planes: list[MaskedCells], bits: list[np.ndarray], step: float, transposed: bool) -> bool:
    """From a few rows, or with `transposed` a few columns."""

    def lines(cells: np.ndarray) -> np.ndarray:
        cells = cells.T if transposed else cells
        return cells[:: len(cells) // SURVEYED_LINES + 1]

    equal = _equal_to_left(list(map(lines, bits)))
    if np.count_nonzero(equal) < MIN_SHARE * equal.size:
        return False
    with np.errstate(all="ignore"):
        rises = [np.abs(np.diff(lines(plane.cells).astype(np.float64)))[~equal[:, 1:]] for plane in planes[:16]]
        # On floats, the smallest rises tell the lattice that they may be on.
        bins = [
            np.median(found) / max(step, found.min())
            for rise in rises
            if len(found := rise[(rise > 0) & (rise < np.inf)])
        ]
    saved_bits = np.log2(np.array(bins) + 1).sum() * len(planes) / len(rises)
    share = np.count_nonzero(_single_repeats(equal)) / equal.size
    # Chance alone makes about one cell in twice as many bins equal.
    return bool(saved_bits > np.log2(MIN_BINS_APART + 1) / 2 and share > MIN_SHARE + 2.0 ** (0.5 - saved_bits))


def reduced(plane: MaskedCells, repeats: Repeats) -> MaskedCells:
    if not repeats.has_runs:
        return plane
    return plane.crop(np.ix_(np.cumsum(repeats.row_runs) - 1, np.cumsum(repeats.column_runs) - 1))


def find_repeats(planes: list[MaskedCells], step: float, may_link: bool = True) -> Repeats | None:
    """`step` is the width of the quantizer's bins, or 0. Links help only planes that are walked."""

    def bits_and_masks(planes: list[MaskedCells]) -> list[np.ndarray]:
        return [bits_of(plane.cells) for plane in planes] + [plane.mask for plane in planes if plane.mask is not None]

    bits = bits_and_masks(planes)
    repeats = Repeats(_column_runs([cells.T for cells in bits]), _column_runs(bits), None)
    planes = [reduced(plane, repeats) for plane in planes]
    bits = bits_and_masks(planes)
    links = np.zeros(repeats.shape, np.uint8)
    if may_link and _pays_to_link(planes, bits, step, transposed=True):
        links[_equal_to_left([cells.T for cells in bits]).T] = ABOVE
    if may_link and _pays_to_link(planes, bits, step, transposed=False):
        links[_equal_to_left(bits) & (links == 0)] = LEFT
    if links.any():
        return Repeats(repeats.row_runs, repeats.column_runs, links)
    return repeats if repeats.has_runs else None

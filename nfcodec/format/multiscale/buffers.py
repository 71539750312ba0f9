"""What the walk is given. Values are levels: distances from the lowest coded value, in the plane's `Scaling`.

Spec: 7, The walk.
"""

from typing import NamedTuple

import numpy as np

from nfcodec.format.multiscale.chain import NO_CHAIN, Chain
from nfcodec.format.multiscale.pyramid import Pyramid

# A training sample's columns after its inputs, with lengths in bin widths.
SAMPLE_WEIGHT, SAMPLE_HEAD, SAMPLE_ROUGHNESS, SAMPLE_OCTAVES, SAMPLE_TARGET, SAMPLE_FIELDS = range(6)
# The entries of WalkEncoder.counters.
INDEX_COUNT, SAMPLE_COUNT, RANDOM_STATE, COUNTERS = range(4)


class WalkPlane(NamedTuple):
    levels: np.ndarray  # float64. Holds the given cells and the first cell; receives the coded ones.
    roles: np.ndarray
    is_mixed: np.ndarray  # For each row, False if all its cells are coded, but for the first and the last.
    has_holes: bool
    top: float  # The highest level.
    bin_widths: np.ndarray  # For each pass, from the last one back.
    whole_levels: bool  # Whether bins hold whole levels.
    pull: float  # How far, in bins, a context may lie from its bin's centre.
    output_contexts: bool
    originals: np.ndarray  # For each cell, the place of the one whose level it takes. Empty if none repeats another.


class PassRow(NamedTuple):
    """The cells that one pass adds to one row of one grid. They are every second cell of that row."""

    grid_number: int
    kind: int  # MIDPOINTS or CENTRES.
    cells: int
    at: int  # Where its first cell is in the pyramid.
    half: int  # Half of the way from there to the next row.
    bin_width: float
    # Where its cells are in an array of the whole plane.
    plane_row: int
    plane_column: int
    stride: int


class RowBuffers(NamedTuple):
    """A PassRow on its way from the network through the entropy coder to the pyramid."""

    role: np.ndarray
    border: np.ndarray
    prediction: np.ndarray
    centre: np.ndarray  # Of bin 0.
    direction: np.ndarray  # The bin's width, negative if the prediction is below the centre.
    spread: np.ndarray  # In bins. The network leaves its logarithm here.
    tail: np.ndarray
    spare: np.ndarray  # Room for any step.
    code: np.ndarray  # int32: which of the entropy coder's tables to use.
    indices: np.ndarray  # This and the next are float64.
    level: np.ndarray


class EarlierPlanes(NamedTuple):
    """What the network sees of the planes before this one."""

    first: Pyramid
    second: Pyramid
    # In a chain, the first is the plane before, and the second has the reference as its contexts.
    chained: bool
    chain: Chain = NO_CHAIN


class Workspace(NamedTuple):
    grids: np.ndarray
    pyramid: Pyramid
    buffers: RowBuffers
    ground: np.ndarray  # What the inputs are made from.
    units: np.ndarray  # The network's inputs, hidden values and outputs.
    pairs: np.ndarray  # The same in fixed point.
    offsets: np.ndarray  # From a cell to each of its neighbours in the pyramid, for even and for odd columns.


class WalkEncoder(NamedTuple):
    """What encoding reads and fills."""

    source: np.ndarray
    adjustments: np.ndarray  # float32, or empty. With them, the source's levels serve the finer grids better.
    tolerance: float  # How far from the source a level may end up.
    dead_zone: float  # Added to each side of bin 0.
    codes: np.ndarray
    indices: np.ndarray  # float64.
    samples: np.ndarray  # Receives training samples, if there is a `sample_rate`.
    sample_rate: float
    sampled_inputs: np.ndarray
    counters: np.ndarray

"""What the walk is given. Values are levels: distances from the lowest coded value, in the plane's `Scaling`.

Spec: 7, The walk.
"""

from typing import NamedTuple

import numpy as np

from nfcodec.format.multiscale.pyramid import Grid, Pyramid

# What a walk does with each predicted row. Gathering is encoding that also keeps training samples.
DECODE, ENCODE, GATHER = range(3)
HEADS = 4  # Midpoints and centres, of the finest grid and of the others.
# A training sample's columns after its inputs, with lengths in bin widths.
SAMPLE_WEIGHT, SAMPLE_HEAD, SAMPLE_ROUGHNESS, SAMPLE_OCTAVES, SAMPLE_TARGET, SAMPLE_FIELDS = range(6)
# The entries of WalkEncoder.counters.
INDEX_COUNT, SAMPLE_COUNT, RANDOM_STATE, COUNTERS = range(4)


class WalkPlane(NamedTuple):
    levels: np.ndarray  # float64. Holds the given cells and the first cell; receives the coded ones.
    roles: np.ndarray
    has_holes: bool
    top: float  # The highest level.
    bin_widths: np.ndarray  # For each pass, from the last one back.
    whole_levels: bool  # Whether bins hold whole levels.
    pull: float  # How far, in bins, a context may lie from its bin's centre.
    output_contexts: bool
    originals: np.ndarray  # For each cell, the place of the one whose level it takes. Empty if none repeats another.


class PassRow(NamedTuple):
    """The cells that one pass adds to one row of one grid. They are every second cell of that row."""

    grid: Grid
    grid_number: int
    kind: int  # MIDPOINTS or CENTRES.
    number: int  # Of the row, in the grid.
    first_column: int
    cells: int
    at: int  # Where its first cell is in the pyramid.
    bin_width: float
    plane_row: int  # Where its cells are in an array of the whole plane.
    plane_columns: slice


class RowBuffers(NamedTuple):
    """A PassRow on its way from the network through the entropy coder to the pyramid. All are float32."""

    role: np.ndarray
    border: np.ndarray
    prediction: np.ndarray
    centre: np.ndarray  # Of bin 0.
    direction: np.ndarray  # The bin's width, negative if the prediction is below the centre.
    code: np.ndarray  # Which of the entropy coder's tables to use.
    spread: np.ndarray
    value: np.ndarray


class Workspace(NamedTuple):
    grids: np.ndarray
    pyramid: Pyramid
    first_guide: Pyramid
    second_guide: Pyramid
    # In a chain, the first guide is the plane before, and the second has the reference as its contexts.
    chained: bool
    buffers: RowBuffers
    units: np.ndarray  # The network's inputs, hidden values and outputs.
    offsets: np.ndarray  # From a cell of the current row to each of its neighbours, in the pyramid.


class WalkDecoder(NamedTuple):
    """The entropy coder's tables and stream, for the mode DECODE."""

    starts: np.ndarray
    words: np.ndarray
    cursor: np.ndarray


class WalkEncoder(NamedTuple):
    """What the modes ENCODE and GATHER read and fill."""

    source: np.ndarray
    prefiltered: np.ndarray  # What to quantize: the source, or values that serve the finer grids better.
    tolerance: float  # How far from the source a level may end up.
    dead_zone: float  # Added to each side of bin 0.
    codes: np.ndarray
    indices: np.ndarray
    samples: np.ndarray
    sample_rate: float
    counters: np.ndarray

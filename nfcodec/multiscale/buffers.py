"""What the walk is given. Values are levels: distances from the tile's lowest coded value, in its `Scaling`."""

from typing import NamedTuple

import numpy as np

from nfcodec.multiscale.pyramid import Pyramid

HEADS = 4  # Midpoints and centres, of the finest level and of the others.
# A sample's columns after its inputs, with lengths in bin widths.
SAMPLE_WEIGHT, SAMPLE_HEAD, SAMPLE_ROUGHNESS, SAMPLE_OCTAVES, SAMPLE_TARGET, SAMPLE_FIELDS = range(6)


class Tile(NamedTuple):
    levels: np.ndarray  # float64. Holds the given cells and the first cell; receives the coded ones.
    roles: np.ndarray
    has_holes: bool
    top: float  # The highest level.
    widths: np.ndarray  # Of the bins, for each pass from the last one back.
    snap: bool  # Bins hold whole levels.
    pull: float  # How far, in bins, a context may lie from its bin's centre.
    output_contexts: bool


class Row(NamedTuple):
    """One row of one pass, on its way from the network through the entropy coder to the pyramid."""

    role: np.ndarray
    border: np.ndarray
    prediction: np.ndarray
    centre: np.ndarray  # Of bin 0.
    direction: np.ndarray  # The width, negative if the prediction is below the centre.
    code: np.ndarray
    spread: np.ndarray
    value: np.ndarray


class Workspace(NamedTuple):
    table: np.ndarray
    pyramid: Pyramid
    first_guide: Pyramid
    second_guide: Pyramid
    row: Row
    units: np.ndarray
    offsets: np.ndarray


class Stream(NamedTuple):
    starts: np.ndarray
    words: np.ndarray
    cursor: np.ndarray


class Recorder(NamedTuple):
    """The encoder's side. `source` is empty when decoding."""

    source: np.ndarray
    aims: np.ndarray  # What to quantize: the source, or values that serve the finer levels better.
    tolerance: float  # How far from the source a level may end up.
    dead_zone: float  # Added to each side of bin 0.
    codes: np.ndarray
    indices: np.ndarray
    samples: np.ndarray
    sample_rate: float
    counts: np.ndarray  # Indices, samples, and the state of the sampler's generator.

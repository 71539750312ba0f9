"""What becomes of a predicted row: it is read from the stream, quantized, or kept as training samples.

Spec: 7, From outputs to a level. Only `read_row` is fixed by it; the other two are the encoder's side of the walk.
"""

import numpy as np

from nfcodec.format.entropy.rans import read_index
from nfcodec.format.multiscale.buffers import (
    INDEX_COUNT,
    RANDOM_STATE,
    SAMPLE_COUNT,
    SAMPLE_FIELDS,
    SAMPLE_HEAD,
    SAMPLE_OCTAVES,
    SAMPLE_ROUGHNESS,
    SAMPLE_TARGET,
    SAMPLE_WEIGHT,
    RowBuffers,
    WalkDecoder,
    WalkEncoder,
    Workspace,
)
from nfcodec.format.zones import CODED
from nfcodec.jit.decorators import inlined, subroutine
from nfcodec.jit.lanes import LANES

# A spread of half a bin halves the pull: the wider the distribution, the flatter it is across a bin.
PULL_FADING = 4.0
# The linear congruential generator of the C standard. Any would do that repeats from run to run.
RANDOM_MULTIPLIER = 1103515245
RANDOM_INCREMENT = 12345
RANDOM_RANGE = 2**31
# A cell with a spread of a third of a bin is sampled at the full rate, and one that costs nothing at this share.
MIN_SAMPLING_SHARE = 0.1
SHARE_PER_VARIANCE = 8


@inlined
def read_row(decoder: WalkDecoder, buffers: RowBuffers, levels: np.ndarray) -> None:
    starts, words, cursor = decoder
    state = cursor[0]
    other_state = cursor[1]
    position = cursor[2]
    for cell in range(np.uint64(len(levels))):
        if buffers.role[cell] == CODED:
            index, state, position = read_index(starts, np.int64(buffers.code[cell]), state, words, position)
            state, other_state = other_state, state
            levels[cell] = np.float64(buffers.centre[cell]) + index * np.float64(buffers.direction[cell])
        buffers.value[cell] = levels[cell]
    cursor[0] = state
    cursor[1] = other_state
    cursor[2] = position


@subroutine
def quantize_row(
    encoder: WalkEncoder,
    buffers: RowBuffers,
    source: np.ndarray,
    prefiltered: np.ndarray,
    levels: np.ndarray,
    bin_width: float,
    pull: float,
) -> None:
    """Choose the bin nearest to each prefiltered value, among those that end up close enough to the source.

    With a `pull`, every bin but 0 ends up that much nearer to the prediction.
    """
    count = encoder.counters[INDEX_COUNT]
    inverse = 1.0 / bin_width
    reach = encoder.tolerance * inverse
    for cell in range(len(levels)):
        if buffers.role[cell] == CODED:
            centre = np.float64(buffers.centre[cell])
            wanted = (prefiltered[cell] - centre) * inverse
            actual = (source[cell] - centre) * inverse
            index = np.rint(wanted) if abs(wanted) > 0.5 + encoder.dead_zone else 0.0
            inward = pull / (buffers.spread[cell] ** 2 * PULL_FADING + 1) if pull else 0.0
            if abs(index - np.sign(index) * inward - actual) > reach:
                lowest = np.ceil(actual - reach + np.copysign(inward, actual - reach))
                highest = np.floor(actual + reach + np.copysign(inward, actual + reach))
                nearest = np.rint(actual + np.copysign(inward, actual)) if abs(actual) > 0.5 else 0.0
                index = min(max(index, lowest), highest) if reach > 0.5 else nearest
            levels[cell] = centre + index * bin_width
            encoder.codes[np.uint64(count)] = np.int32(buffers.code[cell])
            encoder.indices[np.uint64(count)] = np.int64(index if buffers.direction[cell] > 0 else -index)
            count += 1
        buffers.value[cell] = levels[cell]
    encoder.counters[INDEX_COUNT] = count


@subroutine
def gather_samples(
    encoder: WalkEncoder, work: Workspace, targets: np.ndarray, cell: int, head: int, bin_width: float, facts_at: int
) -> None:
    """Keep some of the LANES cells from `cell` on. `work.units` has their base, roughness and octaves at `facts_at`."""
    counters = encoder.counters
    units = work.units
    inputs = encoder.samples.shape[1] - SAMPLE_FIELDS
    for lane in range(min(LANES, len(targets) - cell)):
        share = min(work.buffers.spread[cell + lane] ** 2 * SHARE_PER_VARIANCE + MIN_SAMPLING_SHARE, 1.0)
        chance = min(encoder.sample_rate * share, 1.0)
        counters[RANDOM_STATE] = (counters[RANDOM_STATE] * RANDOM_MULTIPLIER + RANDOM_INCREMENT) & (RANDOM_RANGE - 1)
        drawn = work.buffers.role[cell + lane] == CODED and counters[RANDOM_STATE] < chance * RANDOM_RANGE
        if drawn and counters[SAMPLE_COUNT] < len(encoder.samples):
            sample = encoder.samples[counters[SAMPLE_COUNT]]
            counters[SAMPLE_COUNT] += 1
            for feature in range(inputs):
                sample[feature] = units[feature * LANES + lane]
            sample[inputs + SAMPLE_HEAD] = head
            sample[inputs + SAMPLE_WEIGHT] = 1 / chance
            sample[inputs + SAMPLE_ROUGHNESS] = units[facts_at + LANES + lane] / bin_width
            sample[inputs + SAMPLE_OCTAVES] = units[facts_at + 2 * LANES + lane]
            sample[inputs + SAMPLE_TARGET] = (targets[cell + lane] - units[facts_at + lane]) / bin_width

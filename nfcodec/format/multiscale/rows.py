"""What becomes of a predicted row: its indices are chosen or kept as training samples, and they give its levels.

Spec: 7, From outputs to a level. `quantize_row` and `gather_samples` are the encoder's side, which it leaves open.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nfcodec.format.entropy.rans import NO_CODE
from nfcodec.format.entropy.tables import LOWEST_OCTAVE
from nfcodec.format.multiscale.buffers import (
    INDEX_COUNT,
    RANDOM_STATE,
    SAMPLE_COUNT,
    SAMPLE_HEAD,
    SAMPLE_OCTAVES,
    SAMPLE_ROUGHNESS,
    SAMPLE_TARGET,
    SAMPLE_WEIGHT,
    PassRow,
    RowBuffers,
    WalkEncoder,
    Workspace,
)
from nfcodec.format.network.fixed_point import MAX_INPUT
from nfcodec.format.zones import CODED, GIVEN
from nfcodec.jit.decorators import inlined, int64, subroutine, unsigned
from nfcodec.jit.lanes import (
    Lanes,
    any_equal,
    any_less,
    at_least,
    at_most,
    flags_less,
    load,
    load_every_second,
    magnitude,
    nearest,
    rough_exp2,
    rounded_down,
    rounded_up,
    store,
    store_every_second,
    to_doubles,
    where_less,
    with_sign_of,
)
from nfcodec.jit.vectors import LANES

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
def column_of(row: PassRow, cell: int) -> int:
    """In the whole plane."""
    column: int = unsigned(row.plane_column + int64(cell) * row.stride)
    return column


@inlined
def _all_coded(buffers: RowBuffers, start: int) -> bool:
    return not any_less(CODED, load(buffers.role, start))


@inlined
def coded_levels(buffers: RowBuffers, start: int) -> Lanes:
    """From the indices of the LANES cells from `start` on."""
    centre = to_doubles(load(buffers.centre, start))
    return centre + load(buffers.indices, start) * to_doubles(load(buffers.direction, start))


@inlined
def is_every_second(row: PassRow, start: int) -> bool:
    """Whether the LANES cells from `start` on are every second cell of the plane."""
    return row.stride == 2 and start + LANES <= row.cells


@inlined
def load_cells(plane: np.ndarray, spare: np.ndarray, row: PassRow, start: int) -> Lanes:
    """The row's LANES cells from `start` on, from an array of the whole plane."""
    cells = plane[unsigned(row.plane_row)]
    if is_every_second(row, start):
        return load_every_second(cells, row.plane_column + 2 * start)
    for cell in range(start, min(start + LANES, row.cells)):
        spare[unsigned(cell)] = cells[column_of(row, cell)]
    return load(spare, start)


@inlined
def store_levels(plane_levels: np.ndarray, buffers: RowBuffers, row: PassRow, start: int, level: Lanes) -> None:
    """Write the levels of the coded cells among those into the plane."""
    levels = plane_levels[unsigned(row.plane_row)]
    role = load(buffers.role, start)
    if is_every_second(row, start):
        if not _all_coded(buffers, start):
            level = where_less(to_doubles(role), GIVEN, level, load_every_second(levels, row.plane_column + 2 * start))
        store_every_second(levels, row.plane_column + 2 * start, level)
        return
    store(buffers.level, start, level)
    coded = flags_less(role, GIVEN)
    while coded:
        cell = start + trailing_zeros(coded)
        levels[column_of(row, cell)] = buffers.level[unsigned(cell)]
        coded &= coded - 1


@inlined
def _choose_indices(wanted: Lanes, actual: Lanes, reach: float, inward: Lanes, dead_zone: float) -> Lanes:
    """The bin nearest to `wanted`, among those that end up within `reach` of `actual`. All are in bin widths.

    Every bin but 0 ends up `inward` nearer to the prediction.
    """
    index = where_less(0.5 + dead_zone, magnitude(wanted), nearest(wanted), 0.0)
    miss = magnitude(index - where_less(0.0, magnitude(index), with_sign_of(inward, index), 0.0) - actual)
    if not any_less(reach, miss):
        return index
    if reach > 0.5:
        lowest = rounded_up(actual - reach + with_sign_of(inward, actual - reach))
        highest = rounded_down(actual + reach + with_sign_of(inward, actual + reach))
        allowed = at_most(at_least(index, lowest), highest)
    else:
        allowed = where_less(0.5, magnitude(actual), nearest(actual + with_sign_of(inward, actual)), 0.0)
    return where_less(reach, miss, allowed, index)


@inlined
def quantize_row(encoder: WalkEncoder, buffers: RowBuffers, row: PassRow, pull: float) -> None:
    """Choose each coded cell's index, and add it to the encoder's list."""
    inverse = 1.0 / row.bin_width
    count = encoder.counters[INDEX_COUNT]
    for start in range(0, row.cells, LANES):
        if not any_equal(load(buffers.role, start), CODED):
            continue
        centre = to_doubles(load(buffers.centre, start))
        wanted = actual = (load_cells(encoder.source, buffers.level, row, start) - centre) * inverse
        if len(encoder.adjustments):
            wanted = actual + to_doubles(load_cells(encoder.adjustments, buffers.spare, row, start)) * inverse
        spread = load(buffers.spread, start)
        inward = to_doubles(pull / (spread * spread * PULL_FADING + 1.0))
        index = _choose_indices(wanted, actual, encoder.tolerance * inverse, inward, encoder.dead_zone)
        index = index * to_doubles(with_sign_of(1.0, load(buffers.direction, start)))
        store(buffers.indices, start, index)
        if _all_coded(buffers, start):
            store(encoder.codes, count, load(buffers.code, start))
            store(encoder.indices, count, index)
            count += LANES
            continue
        for cell in range(start, min(start + LANES, row.cells)):
            if buffers.code[unsigned(cell)] != NO_CODE:
                encoder.codes[unsigned(count)] = buffers.code[unsigned(cell)]
                encoder.indices[unsigned(count)] = buffers.indices[unsigned(cell)]
                count += 1
    encoder.counters[INDEX_COUNT] = count


@subroutine
def gather_samples(encoder: WalkEncoder, work: Workspace, row: PassRow, cell: int, head: int, facts_at: int) -> None:
    """Keep some of the LANES cells from `cell` on. `work.units` has their base, roughness and octaves at `facts_at`."""
    counters = encoder.counters
    units = work.units
    bin_width = row.bin_width
    inputs = len(encoder.sampled_inputs)
    variance = rough_exp2(at_most(at_least(load(work.buffers.spread, cell), LOWEST_OCTAVE), 0.0) * 2.0)
    store(work.buffers.spare, cell, at_most(variance * SHARE_PER_VARIANCE + MIN_SAMPLING_SHARE, 1.0))
    for lane in range(min(LANES, row.cells - cell)):
        chance = min(encoder.sample_rate * work.buffers.spare[cell + lane], 1.0)
        counters[RANDOM_STATE] = (counters[RANDOM_STATE] * RANDOM_MULTIPLIER + RANDOM_INCREMENT) & (RANDOM_RANGE - 1)
        drawn = work.buffers.role[cell + lane] == CODED and counters[RANDOM_STATE] < chance * RANDOM_RANGE
        if drawn and counters[SAMPLE_COUNT] < len(encoder.samples):
            sample = encoder.samples[counters[SAMPLE_COUNT]]
            counters[SAMPLE_COUNT] += 1
            for feature in range(inputs):
                # As fixed point sees it. Few inputs come near that limit.
                value = units[unsigned(encoder.sampled_inputs[unsigned(feature)] * LANES + lane)]
                sample[unsigned(feature)] = min(max(value, np.float32(-MAX_INPUT)), np.float32(MAX_INPUT))
            sample[inputs + SAMPLE_HEAD] = head
            sample[inputs + SAMPLE_WEIGHT] = 1 / chance
            sample[inputs + SAMPLE_ROUGHNESS] = units[facts_at + LANES + lane] / bin_width
            sample[inputs + SAMPLE_OCTAVES] = units[facts_at + 2 * LANES + lane]
            place = row.plane_row, column_of(row, cell + lane)
            target = encoder.source[place] + (encoder.adjustments[place] if len(encoder.adjustments) else 0)
            sample[inputs + SAMPLE_TARGET] = (target - units[facts_at + lane]) / bin_width

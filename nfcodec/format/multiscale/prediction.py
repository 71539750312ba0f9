"""Runs the network on a row, and turns its outputs into bins and tables. Spec: 7, From outputs to a level."""

import numpy as np

from nfcodec.format.entropy.rans import NO_CODE, SHIFT_UNIT
from nfcodec.format.entropy.tables import (
    LOWEST_OCTAVE,
    LOWEST_TAIL_OCTAVE,
    OFFSETS,
    OFFSETS_PER_BIN,
    SPREADS,
    SPREADS_PER_OCTAVE,
    TAILS,
    TAILS_PER_OCTAVE,
    TOKENS,
)
from nfcodec.format.multiscale.buffers import (
    EarlierPlanes,
    PassRow,
    RowBuffers,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.features import (
    BORDER,
    INPUTS,
    INPUTS_PER_GUIDE,
    describe,
    describe_chain,
    describe_guide,
    measure_ground,
)
from nfcodec.format.multiscale.heads import Heads, run_head
from nfcodec.format.multiscale.pyramid import MARGIN
from nfcodec.format.multiscale.rows import (
    gather_samples,
)
from nfcodec.format.zones import GIVEN
from nfcodec.jit.decorators import inlined
from nfcodec.jit.lanes import (
    Lanes,
    any_less,
    at_least,
    at_most,
    clamp,
    load,
    magnitude,
    nearest,
    prefetch,
    repeated,
    rough_exp2,
    rough_log2,
    store,
    to_integers,
    where_less,
)
from nfcodec.jit.vectors import LANES

# Predictions are rounded to this fraction of a level, which keeps subnormals out of everything downstream.
PREDICTION_FRACTIONS = 4096.0
MAX_SHIFT = 40  # Raw low bits of an index: enough for the widest range of levels.
MAX_SPREAD = SPREADS - 1 + MAX_SHIFT * SPREADS_PER_OCTAVE
# Rounding (spread - this) / 8 to nearest gives the fewest whole octaves that bring a spread into the tables.
SHIFT_BIAS = SPREADS - 4.5


@inlined
def _choose_bins(plane: WalkPlane, buffers: RowBuffers, cell: int, bin_width: float) -> None:
    """From the network's outputs to the bins and probability tables of LANES cells."""
    prediction = load(buffers.prediction, cell)
    octaves = load(buffers.spread, cell)
    tail = load(buffers.tail, cell)
    prediction = nearest(clamp(prediction, 0.0, plane.top) * PREDICTION_FRACTIONS) * (1 / PREDICTION_FRACTIONS)
    centre = prediction
    offset = repeated(0.0)
    if plane.whole_levels:
        # A bin of an even number of levels has its centre between two of them.
        half = 0.5 - 0.5 * (int(bin_width) & 1)
        centre = nearest(prediction - half) + half
        offset = nearest(at_most(magnitude(prediction - centre) / bin_width, 0.5) * OFFSETS_PER_BIN)
    spread = nearest(clamp((octaves - LOWEST_OCTAVE) * SPREADS_PER_OCTAVE, 0.0, MAX_SPREAD))
    shift = at_least(nearest((spread - SHIFT_BIAS) * (1 / SPREADS_PER_OCTAVE)), 0.0)
    tail = nearest(clamp((tail - LOWEST_TAIL_OCTAVE) * TAILS_PER_OCTAVE, 0.0, TAILS - 1))
    table = ((spread - shift * SPREADS_PER_OCTAVE) * TAILS + tail) * OFFSETS + where_less(0.0, shift, 0.0, offset)
    store(buffers.spread, cell, rough_exp2(spread * (1 / SPREADS_PER_OCTAVE) + LOWEST_OCTAVE))
    code = where_less(load(buffers.role, cell), GIVEN, table * TOKENS + shift * SHIFT_UNIT, NO_CODE)
    store(buffers.code, cell, to_integers(code))
    store(buffers.prediction, cell, prediction)
    store(buffers.centre, cell, centre)
    store(buffers.direction, cell, where_less(prediction, centre, -bin_width, bin_width))


@inlined
def _prefetch(plane: WalkPlane, work: Workspace, encoder: WalkEncoder | None, row: PassRow, cell: int) -> None:
    """A tile does not fit in the nearer caches. What the next rows need arrives while the network runs."""
    at = row.at + cell
    for halves in range(2 * MARGIN - 2, 2 * MARGIN + 2):
        prefetch(work.pyramid.context, at + halves * row.half)
    for halves in range(3, 6):
        prefetch(work.pyramid.correction, at + halves * row.half)
    if row.grid_number <= 1:
        first = row.plane_row * plane.levels.shape[1] + row.stride * cell
        for at in range(first, first + row.stride * LANES, LANES // 2):
            prefetch(plane.levels, at)
            if encoder is not None:
                prefetch(encoder.source, at)


@inlined
def _describe_earlier(
    earlier: EarlierPlanes, inputs: int, work: Workspace, at: int, offsets: np.ndarray, kind: int, roughness: Lanes
) -> None:
    if earlier.chained:
        describe_chain(work.pyramid, earlier.second.context, earlier.first, at, offsets, kind, roughness, work.units)
        return
    for first_input in range(INPUTS, inputs, INPUTS_PER_GUIDE):
        guide = earlier.first if first_input == INPUTS else earlier.second
        describe_guide(guide, at, offsets, kind, roughness, work.units, first_input)


@inlined
def predict_row(
    plane: WalkPlane,
    heads: Heads,
    work: Workspace,
    earlier: EarlierPlanes | None,
    encoder: WalkEncoder | None,
    row: PassRow,
    offsets: np.ndarray,
) -> None:
    """Run the network on the row's coded cells."""
    units = work.units
    head = 2 * min(row.grid_number, 1) + row.kind
    base = roughness = repeated(0.0)
    next_is_coded = False
    # Each vector is measured one round early, so that its long sum and its division overlap the network.
    for cell in range(-LANES, row.cells, LANES):
        at = row.at + cell
        is_coded = next_is_coded
        if is_coded:
            base, roughness = describe(
                work.pyramid, at, offsets, row.kind, row.bin_width, heads.used_inputs, work.ground, units
            )
        next_is_coded = cell + LANES < row.cells and any_less(load(work.buffers.role, cell + LANES), GIVEN)
        if next_is_coded:
            measure_ground(work.pyramid.context, at + LANES, offsets, row.kind, row.bin_width, work.ground)
        if not is_coded:
            continue
        _prefetch(plane, work, encoder, row, cell)
        store(units, BORDER * LANES, load(work.buffers.border, cell))
        if earlier is not None:
            _describe_earlier(earlier, heads.networks.sizes[0], work, at, offsets, row.kind, roughness)
            if earlier.chained:
                base = base + load(earlier.second.context, at)
        outputs_at = run_head(heads, head, units, work.pairs)
        store(work.buffers.prediction, cell, base + roughness * load(units, outputs_at))
        octaves = rough_log2(roughness / row.bin_width)
        store(work.buffers.spread, cell, octaves + load(units, outputs_at + LANES))
        store(work.buffers.tail, cell, load(units, outputs_at + 2 * LANES))
        if encoder is not None:  # noqa: SIM102  # numba drops a branch only for a plain test against None.
            if encoder.sample_rate:
                # The outputs have been used, so their place is free.
                store(units, outputs_at, base)
                store(units, outputs_at + LANES, roughness)
                store(units, outputs_at + 2 * LANES, octaves)
                gather_samples(encoder, work, row, cell, head, outputs_at)
    # In a loop of their own, these long chains of dependent steps overlap.
    for cell in range(0, row.cells, LANES):
        _choose_bins(plane, work.buffers, cell, row.bin_width)

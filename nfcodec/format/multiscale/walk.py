"""The coarse-to-fine walk over one plane. Encoding, decoding and gathering training samples all take it.

Each row of each pass goes through three steps: predict, code and settle. Spec: 7, The walk.
"""

import numpy as np

from nfcodec.format.entropy.rans import SHIFT_UNIT
from nfcodec.format.entropy.tables import (
    LOWEST_OCTAVE,
    LOWEST_TAIL_OCTAVE,
    OFFSETS,
    OFFSETS_PER_BIN,
    SPREADS,
    SPREADS_PER_OCTAVE,
    TAILS,
    TAILS_PER_OCTAVE,
)
from nfcodec.format.multiscale.buffers import (
    DECODE,
    GATHER,
    PassRow,
    RowBuffers,
    WalkDecoder,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.features import (
    BORDER,
    CENTRES,
    DEPTH,
    INPUTS,
    INPUTS_PER_GUIDE,
    MIDPOINTS,
    NEIGHBOUR_OFFSETS,
    NEIGHBOURS,
    PASS,
    ROW,
    base_of,
    describe,
    describe_chain,
    describe_guide,
)
from nfcodec.format.multiscale.pyramid import descend, grid_of, place, relax_holes
from nfcodec.format.multiscale.rows import PULL_FADING, gather_samples, quantize_row, read_row
from nfcodec.format.network.forward import PackedNetworks, run
from nfcodec.format.zones import CODED, GIVEN, HOLE
from nfcodec.jit.decorators import inlined, kernel, subroutine
from nfcodec.jit.lanes import (
    LANES,
    Lanes,
    at_least,
    at_most,
    load,
    magnitude,
    nearest,
    repeated,
    rough_exp2,
    rough_log2,
    store,
    where_less,
)

# Predictions are rounded to this fraction of a level, which keeps subnormals out of everything downstream.
PREDICTION_FRACTIONS = 4096.0
MAX_SHIFT = 40  # Raw low bits of an index: enough for the widest range of levels.
MAX_SPREAD = SPREADS - 1 + MAX_SHIFT * SPREADS_PER_OCTAVE
# Rounding (spread - this) / 8 to nearest gives the fewest whole octaves that bring a spread into the tables.
SHIFT_BIAS = SPREADS - 4.5
MAX_DEPTH = 4  # The network cannot tell coarser grids from this one.
OUTSIDE = HOLE + 1  # The role of lanes past a row's end.
ROLE_VALUES = np.arange(OUTSIDE, dtype=np.float32)  # A look-up is faster than a conversion.


@inlined
def _clamp(value: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(value, low), high)


@inlined
def _pass_row(plane: WalkPlane, work: Workspace, grid_number: int, kind: int, number: int) -> PassRow:
    grid = grid_of(work.grids, grid_number)
    first_column = 1 if kind == CENTRES else 1 - (number & 1)
    cells = (grid.columns - first_column + 1) // 2
    bin_width = np.float64(plane.bin_widths[min(2 * grid_number + kind, len(plane.bin_widths) - 1)])
    at = place(grid, number, first_column)
    plane_columns = slice(first_column * grid.spacing, None, 2 * grid.spacing)
    return PassRow(
        grid, grid_number, kind, number, first_column, cells, at, bin_width, number * grid.spacing, plane_columns
    )


@inlined
def _find_neighbours(row: PassRow, offsets: np.ndarray) -> None:
    for neighbour in range(NEIGHBOURS):
        down = NEIGHBOUR_OFFSETS[row.kind, neighbour, 0]
        right = NEIGHBOUR_OFFSETS[row.kind, neighbour, 1]
        offsets[neighbour] = place(row.grid, row.number + down, row.first_column + right) - row.at


@inlined
def _mark_roles_and_borders(plane: WalkPlane, row: PassRow, buffers: RowBuffers) -> None:
    whole_row = plane.roles[row.plane_row]
    roles = whole_row[row.plane_columns]
    inner_roles = np.uint8(0)
    # Most rows are coded from end to end, which a contiguous scan shows far faster than a strided copy.
    for column in range(np.uint64(1), np.uint64(len(whole_row) - 1)):
        inner_roles = np.uint8(inner_roles | whole_row[column])
    for cell in range(0, row.cells, LANES):
        store(buffers.role, cell, CODED)
        store(buffers.border, cell, row.number == 0 or row.number == row.grid.rows - 1)
    for cell in range(np.uint64(row.cells if inner_roles else 1)):
        buffers.role[cell] = ROLE_VALUES[roles[cell]]
    buffers.role[row.cells - 1] = roles[row.cells - 1]
    store(buffers.role, row.cells, OUTSIDE)
    if row.first_column == 0:
        buffers.border[0] = 1
    if row.first_column + 2 * row.cells - 1 == row.grid.columns:
        buffers.border[row.cells - 1] = 1


@inlined
def _any_coded(role: np.ndarray, cell: int) -> bool:
    found = False
    for lane in range(np.uint64(cell), np.uint64(cell + LANES)):
        found |= role[lane] == CODED
    return found


@inlined
def _choose_bins(
    plane: WalkPlane, buffers: RowBuffers, cell: int, bin_width: float, prediction: Lanes, octaves: Lanes, tail: Lanes
) -> None:
    """From the network's outputs to each cell's bins and probability table."""
    prediction = nearest(_clamp(prediction, 0.0, plane.top) * PREDICTION_FRACTIONS) * (1 / PREDICTION_FRACTIONS)
    centre = prediction
    if plane.whole_levels:
        # A bin of an even number of levels has its centre between two of them.
        half = 0.5 - 0.5 * (int(bin_width) & 1)
        centre = nearest(prediction - half) + half
    offset = nearest(at_most(magnitude(prediction - centre) / bin_width, 0.5) * OFFSETS_PER_BIN)
    spread = nearest(_clamp((octaves - LOWEST_OCTAVE) * SPREADS_PER_OCTAVE, 0.0, MAX_SPREAD))
    shift = at_least(nearest((spread - SHIFT_BIAS) * (1 / SPREADS_PER_OCTAVE)), 0.0)
    tail = nearest(_clamp((tail - LOWEST_TAIL_OCTAVE) * TAILS_PER_OCTAVE, 0.0, TAILS - 1))
    table = ((spread - shift * SPREADS_PER_OCTAVE) * TAILS + tail) * OFFSETS + where_less(0.0, shift, 0.0, offset)
    store(buffers.spread, cell, rough_exp2(spread * (1 / SPREADS_PER_OCTAVE) + LOWEST_OCTAVE))
    store(buffers.code, cell, table + shift * SHIFT_UNIT)
    store(buffers.prediction, cell, prediction)
    store(buffers.centre, cell, centre)
    store(buffers.direction, cell, where_less(prediction, centre, -bin_width, bin_width))


@subroutine
def _predict_row(
    mode: int, plane: WalkPlane, heads: PackedNetworks, work: Workspace, encoder: WalkEncoder, row: PassRow
) -> None:
    """Run the network on the row's coded cells."""
    units = work.units
    head = 2 * min(row.grid_number, 1) + row.kind
    guides = 0 if work.chained else (heads.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
    reference = work.second_guide.context
    _find_neighbours(row, work.offsets)
    _mark_roles_and_borders(plane, row, work.buffers)
    store(units, DEPTH * LANES, min(row.grid_number, MAX_DEPTH) * 0.5)
    store(units, PASS * LANES, row.kind)
    store(units, ROW * LANES, row.number & 1 if row.kind == MIDPOINTS else 0)
    for cell in range(0, row.cells, LANES):
        if not _any_coded(work.buffers.role, cell):
            continue
        at = row.at + cell
        base, roughness = describe(work.pyramid, at, work.offsets, row.kind, row.bin_width, units)
        store(units, BORDER * LANES, load(work.buffers.border, cell))
        for guide in range(guides):
            pyramid = work.second_guide if guide else work.first_guide
            describe_guide(pyramid, at, work.offsets, row.kind, roughness, units, INPUTS + guide * INPUTS_PER_GUIDE)
        if work.chained:
            describe_chain(work.pyramid, reference, work.first_guide, at, work.offsets, row.kind, roughness, units)
            base = base + load(reference, at)
        outputs_at = run(heads, head, units)
        prediction = base + roughness * load(units, outputs_at)
        octaves = rough_log2(roughness / row.bin_width)
        spread = octaves + load(units, outputs_at + LANES)
        tail = load(units, outputs_at + 2 * LANES)
        _choose_bins(plane, work.buffers, cell, row.bin_width, prediction, spread, tail)
        if mode == GATHER:
            # The outputs have been used, so their place is free.
            store(units, outputs_at, base)
            store(units, outputs_at + LANES, roughness)
            store(units, outputs_at + 2 * LANES, octaves)
            gather_samples(
                encoder,
                work,
                encoder.prefiltered[row.plane_row][row.plane_columns],
                cell,
                head,
                row.bin_width,
                outputs_at,
            )


@subroutine
def _code_row(
    mode: int, plane: WalkPlane, buffers: RowBuffers, decoder: WalkDecoder, encoder: WalkEncoder, row: PassRow
) -> None:
    """Give each coded cell its level."""
    levels = plane.levels[row.plane_row][row.plane_columns]
    if mode == DECODE:
        read_row(decoder, buffers, levels)
    else:
        source = encoder.source[row.plane_row][row.plane_columns]
        prefiltered = encoder.prefiltered[row.plane_row][row.plane_columns]
        pull = plane.pull if plane.output_contexts else 0.0
        quantize_row(encoder, buffers, source, prefiltered, levels, row.bin_width, pull)
    if len(plane.originals):
        originals = plane.originals[row.plane_row][row.plane_columns]
        columns = plane.levels.shape[1]
        for cell in range(row.cells):
            if buffers.role[cell] == GIVEN:
                buffers.value[cell] = levels[cell] = plane.levels[originals[cell] // columns, originals[cell] % columns]


@subroutine
def _settle_row(plane: WalkPlane, work: Workspace, row: PassRow) -> None:
    """Enter the row into the pyramid, where later rows find it."""
    buffers = work.buffers
    context, correction = work.pyramid
    limit = repeated(plane.pull) * row.bin_width
    for cell in range(0, row.cells, LANES):
        at = row.at + cell
        role = load(buffers.role, cell)
        value = load(buffers.value, cell)
        prediction = load(buffers.prediction, cell)
        spread = load(buffers.spread, cell)
        # Within its bin, a cell is likelier to lie on the prediction's side, the more so for a narrow spread.
        pulled = value - _clamp(value - prediction, 0.0 - limit, limit) / (spread * spread * PULL_FADING + 1.0)
        settled = where_less(role, GIVEN, pulled, value)
        store(buffers.value, cell, settled)
        if work.chained:
            settled = settled - load(work.second_guide.context, at)
        if plane.has_holes:
            settled = where_less(role, HOLE, settled, base_of(context, at, work.offsets))
        store(context, at, where_less(role, OUTSIDE, settled, load(context, at)))
        store(correction, at, where_less(role, GIVEN, pulled - prediction, 0.0))
    if plane.output_contexts:
        levels = plane.levels[row.plane_row][row.plane_columns]
        for cell in range(row.cells):
            if buffers.role[cell] == CODED:
                levels[cell] = buffers.value[cell]


@kernel
def walk(
    mode: int,
    plane: WalkPlane,
    heads: PackedNetworks,
    work: Workspace,
    decoder: WalkDecoder,
    encoder: WalkEncoder,
    last_grid: int,
) -> None:
    top_grid = len(work.grids) - 1
    at = grid_of(work.grids, top_grid).origin
    work.pyramid.context[at] = plane.levels[0, 0]
    if work.chained:
        work.pyramid.context[at] -= work.second_guide.context[at]
    work.pyramid.correction[at] = 0.0
    for grid_number in range(top_grid - 1, last_grid - 1, -1):
        grid = grid_of(work.grids, grid_number)
        descend(work.pyramid, grid_of(work.grids, grid_number + 1), grid, plane.roles, plane.has_holes)
        for kind in range(CENTRES, MIDPOINTS - 1, -1):
            # Centres lie on the odd rows, and midpoints on all.
            for number in range(kind, grid.rows, 1 + kind):
                row = _pass_row(plane, work, grid_number, kind, number)
                if row.cells:
                    _predict_row(mode, plane, heads, work, encoder, row)
                    _code_row(mode, plane, work.buffers, decoder, encoder, row)
                    _settle_row(plane, work, row)
    if last_grid and plane.has_holes:
        # The planes that this one guides see its grids as a whole walk leaves them.
        relax_holes(work.pyramid.context, grid_of(work.grids, last_grid), plane.roles)

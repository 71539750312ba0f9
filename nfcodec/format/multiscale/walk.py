"""The coarse-to-fine walk over one plane. Encoding, decoding and gathering training samples all take it.

Each row of each pass goes through three steps: predict, code and settle. Spec: 7, The walk.
"""

import numpy as np

from nfcodec.format.entropy.rans import NO_CODE, SHIFT_UNIT
from nfcodec.format.entropy.rans_reading import Stream, read_indices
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
from nfcodec.format.multiscale.heads import Heads, run_head
from nfcodec.format.multiscale.pyramid import MARGIN, Grid, descend, grid_of, place, relax_holes
from nfcodec.format.multiscale.rows import (
    PULL_FADING,
    column_of,
    find_levels,
    gather_samples,
    quantize_row,
    store_levels,
)
from nfcodec.format.zones import CODED, GIVEN, HOLE
from nfcodec.jit.decorators import inlined, int64, kernel, subroutine, unsigned
from nfcodec.jit.lanes import (
    Lanes,
    any_less,
    at_least,
    at_most,
    load,
    load_every_second,
    magnitude,
    nearest,
    prefetch,
    repeated,
    rough_exp2,
    rough_log2,
    store,
    to_doubles,
    to_floats,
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
MAX_DEPTH = 4  # The network cannot tell coarser grids from this one.
OUTSIDE = HOLE + 1  # The role of lanes past a row's end.
ROLE_VALUES = np.arange(OUTSIDE, dtype=np.float32)  # A look-up is faster than a conversion.


@inlined
def _clamp(value: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(value, low), high)


@inlined
def _find_neighbours(grid: Grid, kind: int, offsets: np.ndarray) -> None:
    for column in range(2):
        for neighbour in range(NEIGHBOURS):
            down = NEIGHBOUR_OFFSETS[kind, neighbour, 0]
            right = NEIGHBOUR_OFFSETS[kind, neighbour, 1]
            offsets[column, neighbour] = place(grid, down, column + right) - place(grid, int64(0), column)


@inlined
def _mark_roles(plane: WalkPlane, row: PassRow, role: np.ndarray) -> None:
    roles = plane.roles[unsigned(row.plane_row)]
    is_mixed = plane.is_mixed[unsigned(row.plane_row)]
    for start in range(0, row.cells, LANES):
        if not is_mixed:
            store(role, start, CODED)
        elif row.stride == 2 and start + LANES <= row.cells:
            store(role, start, to_floats(load_every_second(roles, row.plane_column + 2 * start)))
        else:
            for cell in range(start, min(start + LANES, row.cells)):
                role[unsigned(cell)] = ROLE_VALUES[roles[column_of(row, cell)]]
    role[0] = ROLE_VALUES[roles[unsigned(row.plane_column)]]
    role[unsigned(row.cells - 1)] = ROLE_VALUES[roles[column_of(row, row.cells - 1)]]
    store(role, row.cells, OUTSIDE)


@inlined
def _mark_borders(grid: Grid, number: int, first_column: int, cells: int, border: np.ndarray) -> None:
    for cell in range(0, cells, LANES):
        store(border, cell, number == 0 or number == grid.rows - 1)
    if first_column == 0:
        border[0] = 1
    if first_column + 2 * cells - 1 == grid.columns:
        border[unsigned(cells - 1)] = 1


@inlined
def _choose_bins(plane: WalkPlane, buffers: RowBuffers, cell: int, bin_width: float) -> None:
    """From the network's outputs to the bins and probability tables of LANES cells."""
    prediction = load(buffers.prediction, cell)
    octaves = load(buffers.spread, cell)
    tail = load(buffers.tail, cell)
    prediction = nearest(_clamp(prediction, 0.0, plane.top) * PREDICTION_FRACTIONS) * (1 / PREDICTION_FRACTIONS)
    centre = prediction
    offset = repeated(0.0)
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
    if row.stride == 2:
        first = row.plane_row * plane.levels.shape[1] + 2 * cell
        for at in range(first, first + 2 * LANES, LANES // 2):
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
def _predict_row(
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
    for cell in range(0, row.cells, LANES):
        if not any_less(load(work.buffers.role, cell), GIVEN):
            continue
        at = row.at + cell
        _prefetch(plane, work, encoder, row, cell)
        base, roughness = describe(work.pyramid, at, offsets, row.kind, row.bin_width, heads.used_inputs, units)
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


@subroutine
def _copy_originals(levels: np.ndarray, originals: np.ndarray, buffers: RowBuffers, row: PassRow) -> None:
    store_levels(levels, buffers, row)
    for cell in range(row.cells):
        if buffers.role[cell] == GIVEN:
            original_row, original_column = divmod(originals[row.plane_row, column_of(row, cell)], levels.shape[1])
            buffers.value[cell] = levels[row.plane_row, column_of(row, cell)] = levels[original_row, original_column]


@inlined
def _settle_row(
    plane: WalkPlane, work: Workspace, earlier: EarlierPlanes | None, row: PassRow, offsets: np.ndarray
) -> None:
    """Enter the row into the pyramid, where later rows find it."""
    buffers = work.buffers
    context, correction = work.pyramid
    limit = repeated(plane.pull) * row.bin_width
    for cell in range(0, row.cells, LANES):
        at = row.at + cell
        role = load(buffers.role, cell)
        pulled = value = load(buffers.value, cell)
        prediction = load(buffers.prediction, cell)
        if plane.pull:
            spread = load(buffers.spread, cell)
            # Within its bin, a cell is likelier to lie on the prediction's side, the more so for a narrow spread.
            pulled = value - _clamp(value - prediction, 0.0 - limit, limit) / (spread * spread * PULL_FADING + 1.0)
        settled = where_less(role, GIVEN, pulled, value)
        if plane.output_contexts:
            store(buffers.level, cell, to_doubles(settled))
        if earlier is not None:  # noqa: SIM102
            if earlier.chained:
                settled = settled - load(earlier.second.context, at)
        if plane.has_holes:
            settled = where_less(role, HOLE, settled, base_of(context, at, offsets))
        store(context, at, where_less(role, OUTSIDE, settled, load(context, at)))
        store(correction, at, where_less(role, GIVEN, pulled - prediction, 0.0))


@kernel
def walk(
    plane: WalkPlane,
    heads: Heads,
    work: Workspace,
    earlier: EarlierPlanes | None,
    stream: Stream | None,
    encoder: WalkEncoder | None,
    last_grid: int,
) -> None:
    """It decodes a `stream`, or fills an `encoder`. numba compiles no code for an argument that is None."""
    buffers = work.buffers
    top_grid = len(work.grids) - 1
    at = grid_of(work.grids, top_grid).origin
    work.pyramid.context[at] = plane.levels[0, 0]
    if earlier is not None:  # noqa: SIM102
        if earlier.chained:
            work.pyramid.context[at] -= earlier.second.context[at]
    work.pyramid.correction[at] = 0.0
    for grid_number in range(top_grid - 1, last_grid - 1, -1):
        grid = grid_of(work.grids, grid_number)
        descend(work.pyramid, grid_of(work.grids, grid_number + 1), grid, plane.roles, plane.has_holes)
        store(work.units, DEPTH * LANES, min(grid_number, MAX_DEPTH) * 0.5)
        for kind in range(CENTRES, MIDPOINTS - 1, -1):
            _find_neighbours(grid, kind, work.offsets)
            store(work.units, PASS * LANES, kind)
            bin_width = np.float64(plane.bin_widths[min(2 * grid_number + kind, len(plane.bin_widths) - 1)])
            # Centres lie on the odd rows, and midpoints on all.
            for number in range(kind, grid.rows, 1 + kind):
                first_column = 1 if kind == CENTRES else 1 - (number & 1)
                cells = (grid.columns - first_column + 1) // 2
                if not cells:
                    continue
                at = place(grid, number, first_column)
                spacing = grid.spacing
                row = PassRow(
                    grid_number,
                    kind,
                    cells,
                    at,
                    grid.half,
                    bin_width,
                    number * spacing,
                    first_column * spacing,
                    2 * spacing,
                )
                offsets = work.offsets[first_column]
                store(work.units, ROW * LANES, 1 - first_column)
                _mark_roles(plane, row, buffers.role)
                if heads.used_inputs >> BORDER & 1:
                    _mark_borders(grid, number, first_column, cells, buffers.border)
                _predict_row(plane, heads, work, earlier, encoder, row, offsets)
                if stream is not None:
                    read_indices(stream, buffers.code, buffers.indices, cells)
                if encoder is not None:
                    quantize_row(encoder, buffers, row, plane.pull if plane.output_contexts else 0.0)
                find_levels(plane.levels, buffers, row)
                if len(plane.originals):
                    _copy_originals(plane.levels, plane.originals, buffers, row)
                _settle_row(plane, work, earlier, row, offsets)
                store_levels(plane.levels, buffers, row)
    if last_grid and plane.has_holes:
        # The planes that this one guides see its grids as a whole walk leaves them.
        relax_holes(work.pyramid.context, grid_of(work.grids, last_grid), plane.roles)

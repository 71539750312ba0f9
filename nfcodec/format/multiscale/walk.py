"""The coarse-to-fine walk over one plane. Encoding, decoding and gathering training samples all take it.

Each row of each pass goes through three steps: predict, code and settle. Spec: 7, The walk.
"""

import numpy as np

from nfcodec.format.entropy.rans_reading import Stream, read_indices
from nfcodec.format.multiscale.buffers import (
    EarlierPlanes,
    PassRow,
    RowBuffers,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.chain import add_reference, sum_planes
from nfcodec.format.multiscale.features import (
    BORDER,
    CENTRES,
    DEPTH,
    MIDPOINTS,
    NEIGHBOUR_OFFSETS,
    NEIGHBOURS,
    PASS,
    ROW,
    base_of,
)
from nfcodec.format.multiscale.heads import Heads
from nfcodec.format.multiscale.prediction import predict_row
from nfcodec.format.multiscale.pyramid import Grid, descend, grid_of, place, relax_holes
from nfcodec.format.multiscale.rows import (
    PULL_FADING,
    coded_levels,
    column_of,
    is_every_second,
    load_cells,
    quantize_row,
    store_levels,
)
from nfcodec.format.zones import CODED, GIVEN, HOLE
from nfcodec.jit.decorators import inlined, int64, kernel, subroutine, unsigned
from nfcodec.jit.lanes import (
    any_equal,
    clamp,
    load,
    load_every_second,
    repeated,
    store,
    to_doubles,
    to_floats,
    where_less,
)
from nfcodec.jit.subroutines import keep_own_frame
from nfcodec.jit.vectors import LANES

MAX_DEPTH = 4  # The network cannot tell coarser grids from this one.
OUTSIDE = HOLE + 1  # The role of lanes past a row's end.
ROLE_VALUES = np.arange(OUTSIDE, dtype=np.float32)  # A look-up is faster than a conversion.


@inlined
def _find_neighbours(grid: Grid, kind: int, offsets: np.ndarray) -> None:
    for column in range(2):
        for neighbour in range(NEIGHBOURS):
            down = NEIGHBOUR_OFFSETS[kind, neighbour, 0]
            right = NEIGHBOUR_OFFSETS[kind, neighbour, 1]
            offsets[column, neighbour] = place(grid, down, column + right) - place(grid, int64(0), column)


@inlined
def _pass_row(grid: Grid, grid_number: int, kind: int, number: int, bin_width: float) -> PassRow:
    first_column = 1 if kind == CENTRES else 1 - (number & 1)
    return PassRow(
        grid_number=grid_number,
        kind=kind,
        cells=(grid.columns - first_column + 1) // 2,
        at=place(grid, number, first_column),
        half=grid.half,
        bin_width=bin_width,
        plane_row=number * grid.spacing,
        plane_column=first_column * grid.spacing,
        stride=2 * grid.spacing,
    )


@inlined
def _mark_roles(plane: WalkPlane, row: PassRow, role: np.ndarray) -> None:
    roles = plane.roles[unsigned(row.plane_row)]
    is_mixed = plane.is_mixed[unsigned(row.plane_row)]
    for start in range(0, row.cells, LANES):
        if not is_mixed:
            store(role, start, CODED)
        elif is_every_second(row, start):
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


@subroutine
def _copy_originals(levels: np.ndarray, originals: np.ndarray, buffers: RowBuffers, row: PassRow) -> None:
    for cell in range(0, row.cells, LANES):
        store_levels(levels, buffers, row, cell, coded_levels(buffers, cell))
    for cell in range(row.cells):
        if buffers.role[cell] == GIVEN:
            original_row, original_column = divmod(originals[row.plane_row, column_of(row, cell)], levels.shape[1])
            levels[row.plane_row, column_of(row, cell)] = levels[original_row, original_column]


@inlined
def _settle_row(
    plane: WalkPlane, work: Workspace, earlier: EarlierPlanes | None, row: PassRow, offsets: np.ndarray
) -> None:
    """Enter the row into the plane's levels, and into the pyramid, where later rows find it."""
    buffers = work.buffers
    context, correction = work.pyramid
    limit = repeated(plane.pull) * row.bin_width
    for cell in range(0, row.cells, LANES):
        at = row.at + cell
        role = load(buffers.role, cell)
        level = coded_levels(buffers, cell)
        settled = to_floats(level)
        prediction = load(buffers.prediction, cell)
        if plane.pull:
            spread = load(buffers.spread, cell)
            # Within its bin, a cell is likelier to lie on the prediction's side, the more so for a narrow spread.
            settled -= clamp(settled - prediction, 0.0 - limit, limit) / (spread * spread * PULL_FADING + 1.0)
        store(correction, at, where_less(role, GIVEN, settled - prediction, 0.0))
        store_levels(plane.levels, buffers, row, cell, to_doubles(settled) if plane.output_contexts else level)
        if any_equal(role, GIVEN):
            settled = where_less(role, GIVEN, settled, to_floats(load_cells(plane.levels, buffers.level, row, cell)))
        if earlier is not None:  # noqa: SIM102
            if earlier.chained:
                settled = settled - load(earlier.second.context, at)
        if plane.has_holes:
            settled = where_less(role, HOLE, settled, base_of(context, at, offsets))
        if cell + LANES > row.cells:
            settled = where_less(role, OUTSIDE, settled, load(context, at))
        store(context, at, settled)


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
    keep_own_frame()
    buffers = work.buffers
    top_grid = len(work.grids) - 1
    at = grid_of(work.grids, top_grid).origin
    work.pyramid.context[at] = plane.levels[0, 0]
    # Where the grids that are walked begin.
    first = grid_of(work.grids, last_grid - 1).end // LANES * LANES if last_grid else 0
    if earlier is not None:  # noqa: SIM102  # That needs a test of its own.
        if earlier.chained:
            sum_planes(earlier.chain, first, earlier.second.context)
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
                row = _pass_row(grid, grid_number, kind, number, bin_width)
                if not row.cells:
                    continue
                first_column = min(row.plane_column, 1)
                offsets = work.offsets[first_column]
                store(work.units, ROW * LANES, 1 - first_column)
                _mark_roles(plane, row, buffers.role)
                if heads.used_inputs >> BORDER & 1:
                    _mark_borders(grid, number, first_column, row.cells, buffers.border)
                predict_row(plane, heads, work, earlier, encoder, row, offsets)
                if stream is not None:
                    read_indices(stream, buffers.code, buffers.indices, row.cells)
                if encoder is not None:
                    quantize_row(encoder, buffers, row, plane.pull if plane.output_contexts else 0.0)
                if len(plane.originals):
                    _copy_originals(plane.levels, plane.originals, buffers, row)
                _settle_row(plane, work, earlier, row, offsets)
    if last_grid and plane.has_holes:
        # The planes that this one guides see its grids as a whole walk leaves them.
        relax_holes(work.pyramid.context, grid_of(work.grids, last_grid), plane.roles)
    if earlier is not None:  # noqa: SIM102
        if earlier.chained:
            add_reference(earlier.chain, first, earlier.second.context, work.pyramid.context)

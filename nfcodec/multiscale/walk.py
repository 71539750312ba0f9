"""The coarse-to-fine walk over one tile. Encoding, decoding and gathering training samples all take it."""

import numpy as np

from nfcodec.cells.zones import CODED, GIVEN, HOLE
from nfcodec.compiled.jit import inlined, kernel, subroutine
from nfcodec.compiled.lanes import (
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
from nfcodec.entropy.rans import SHIFT_UNIT
from nfcodec.entropy.tables import (
    LOWEST_OCTAVE,
    LOWEST_TAIL_OCTAVE,
    OFFSETS,
    SPREADS,
    SPREADS_PER_OCTAVE,
    TAILS,
    TAILS_PER_OCTAVE,
)
from nfcodec.multiscale.buffers import Recorder, Row, Stream, Tile, Workspace
from nfcodec.multiscale.features import (
    BORDER,
    CENTRES,
    DEPTH,
    INPUTS,
    INPUTS_PER_GUIDE,
    MIDPOINTS,
    NEIGHBOURS,
    PASS,
    ROW,
    STEPS,
    base_of,
    describe,
    describe_guide,
)
from nfcodec.multiscale.pyramid import Level, descend, level_of, place
from nfcodec.multiscale.rows import gather, read_row, write_row
from nfcodec.network.forward import Program, run

MOST_SHIFT = 40
OUTSIDE = HOLE + 1  # The role of lanes past a row's end.
ROLE_VALUES = np.arange(OUTSIDE, dtype=np.float32)  # A look-up is faster than a conversion.


@inlined
def _clamp(value: Lanes, low: float, high: float) -> Lanes:
    return at_most(at_least(value, low), high)


@inlined
def _choose_bins(tile: Tile, row: Row, cell: int, width: float, prediction: Lanes, octaves: Lanes, tail: Lanes) -> None:
    # The fixed fraction keeps subnormals out of everything downstream.
    prediction = nearest(_clamp(prediction, 0.0, tile.top) * 4096.0) * (1 / 4096)
    centre = prediction
    if tile.snap:
        half = 0.5 - 0.5 * (int(width) & 1)
        centre = nearest(prediction - half) + half
    offset = nearest(at_most(magnitude(prediction - centre) / width, 0.5) * 16.0)
    highest = SPREADS - 1 + MOST_SHIFT * SPREADS_PER_OCTAVE
    spread = nearest(_clamp((octaves - LOWEST_OCTAVE) * SPREADS_PER_OCTAVE, 0.0, highest))
    store(row.spread, cell, rough_exp2(spread * (1 / SPREADS_PER_OCTAVE) + LOWEST_OCTAVE))
    # The fewest whole octaves that bring the spread into the tables.
    shift = at_least(nearest((spread - (SPREADS - 4.5)) * (1 / SPREADS_PER_OCTAVE)), 0.0)
    tail = nearest(_clamp((tail - LOWEST_TAIL_OCTAVE) * TAILS_PER_OCTAVE, 0.0, TAILS - 1))
    table = ((spread - shift * SPREADS_PER_OCTAVE) * TAILS + tail) * OFFSETS + where_less(0.0, shift, 0.0, offset)
    store(row.code, cell, table + shift * SHIFT_UNIT)
    store(row.prediction, cell, prediction)
    store(row.centre, cell, centre)
    store(row.direction, cell, where_less(prediction, centre, -width, width))


@inlined
def _settle(tile: Tile, work: Workspace, cell: int, at: int, width: float) -> None:
    """Enter decoded cells into the pyramid."""
    row, (context, correction) = work.row, work.pyramid
    role, value, prediction = load(row.role, cell), load(row.value, cell), load(row.prediction, cell)
    # Within its bin, a cell is likelier to lie on the prediction's side, the more so for a narrow spread.
    spread, limit = load(row.spread, cell), repeated(tile.pull) * width
    pulled = value - at_most(at_least(value - prediction, 0.0 - limit), limit) / (spread * spread * 4.0 + 1.0)
    uncoded = where_less(role, HOLE, value, base_of(context, at, work.offsets)) if tile.has_holes else value
    settled = where_less(role, GIVEN, pulled, uncoded)
    surprise = where_less(role, GIVEN, pulled - prediction, 0.0)
    store(row.value, cell, settled)
    store(context, at, where_less(role, OUTSIDE, settled, load(context, at)))
    store(correction, at, surprise)


@inlined
def _any_coded(role: np.ndarray, cell: int) -> bool:
    found = False
    for lane in range(np.uint64(cell), np.uint64(cell + LANES)):
        found |= role[lane] == CODED
    return found


@inlined
def _mark_row(row: Row, whole_row: np.ndarray, roles: np.ndarray, level: Level, row_number: int, first: int) -> None:
    count, inner_roles = len(roles), np.uint8(0)
    # Most rows are coded from end to end, which a contiguous scan shows far faster than a strided copy.
    for column in range(np.uint64(1), np.uint64(len(whole_row) - 1)):
        inner_roles = np.uint8(inner_roles | whole_row[column])
    for cell in range(0, count, LANES):
        store(row.role, cell, CODED)
        store(row.border, cell, row_number == 0 or row_number == level.rows - 1)
    for cell in range(np.uint64(count if inner_roles else 1)):
        row.role[cell] = ROLE_VALUES[roles[cell]]
    row.role[count - 1] = roles[count - 1]
    store(row.role, count, OUTSIDE)
    if first == 0:
        row.border[0] = 1
    if first + 2 * count - 1 == level.columns:
        row.border[count - 1] = 1


@subroutine
def _code_row(
    tile: Tile,
    program: Program,
    work: Workspace,
    stream: Stream,
    recorder: Recorder,
    number: int,
    kind: int,
    row_number: int,
) -> None:
    level, row, units, offsets = level_of(work.table, number), work.row, work.units, work.offsets
    first = 1 if kind == CENTRES else 1 - (row_number & 1)
    row_at = place(level, row_number, first)
    for neighbour in range(NEIGHBOURS):
        down, right = STEPS[kind, neighbour, 0], STEPS[kind, neighbour, 1]
        offsets[neighbour] = place(level, row_number + down, first + right) - row_at
    tile_row, columns = row_number * level.spacing, slice(first * level.spacing, None, 2 * level.spacing)
    roles, levels = tile.roles[tile_row][columns], tile.levels[tile_row][columns]
    count, encoding = len(levels), len(recorder.source) > 0
    if count == 0:
        return
    _mark_row(row, tile.roles[tile_row], roles, level, row_number, first)
    width, head = np.float64(tile.widths[min(2 * number + kind, len(tile.widths) - 1)]), 2 * min(number, 1) + kind
    guides = (program.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
    store(units, DEPTH * LANES, min(number, 4) * 0.5)
    store(units, PASS * LANES, kind)
    store(units, ROW * LANES, row_number & 1 if kind == MIDPOINTS else 0)
    for cell in range(0, count, LANES):
        if not _any_coded(row.role, cell):
            continue
        at = row_at + cell
        base, roughness = describe(work.pyramid, at, offsets, kind, width, units)
        store(units, BORDER * LANES, load(row.border, cell))
        for guide in range(guides):
            pyramid = work.second_guide if guide else work.first_guide
            describe_guide(pyramid, at, offsets, kind, roughness, units, INPUTS + guide * INPUTS_PER_GUIDE)
        outputs_at = run(program, head, units)
        prediction, octaves = base + roughness * load(units, outputs_at), rough_log2(roughness / width)
        spread, tail = octaves + load(units, outputs_at + LANES), load(units, outputs_at + 2 * LANES)
        _choose_bins(tile, row, cell, width, prediction, spread, tail)
        if len(recorder.samples):
            store(units, outputs_at, base)
            store(units, outputs_at + LANES, roughness)
            store(units, outputs_at + 2 * LANES, octaves)
            gather(recorder, work, recorder.aims[tile_row][columns], cell, head, width, outputs_at)
    if encoding:
        write_row(recorder, row, recorder.source[tile_row][columns], recorder.aims[tile_row][columns], levels, width)
    else:
        read_row(stream, row, levels)
    for cell in range(0, count, LANES):
        _settle(tile, work, cell, row_at + cell, width)
    if tile.output_contexts:
        for cell in range(count):
            if row.role[cell] == CODED:
                levels[cell] = row.value[cell]


@kernel
def walk(tile: Tile, program: Program, work: Workspace, stream: Stream, recorder: Recorder) -> None:
    top = len(work.table) - 1
    at = level_of(work.table, top).origin
    work.pyramid.context[at] = tile.levels[0, 0]
    work.pyramid.correction[at] = 0.0
    for number in range(top - 1, -1, -1):
        level = level_of(work.table, number)
        descend(work.pyramid, level_of(work.table, number + 1), level, tile.roles, tile.has_holes)
        for kind in range(CENTRES, MIDPOINTS - 1, -1):
            for row_number in range(kind, level.rows, 1 + kind):
                _code_row(tile, program, work, stream, recorder, number, kind, row_number)

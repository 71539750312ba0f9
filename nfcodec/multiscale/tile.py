"""One plane of one tile under the multiscale model: the set-up that both directions share, and decoding."""

import numpy as np

from nfcodec.cells.patches import apply_patches
from nfcodec.cells.zones import CODED, GIVEN, HOLE, Zones
from nfcodec.compiled.scratch import scratch
from nfcodec.container.header import Multiscale
from nfcodec.container.tiling import Edges
from nfcodec.container.wire import Cursor
from nfcodec.errors import FormatError
from nfcodec.multiscale.buffers import Tile
from nfcodec.multiscale.runner import Walker
from nfcodec.multiscale.scaling import MOST_LEVEL, FloatBits, Scaling, unpack_scaling
from nfcodec.multiscale.seams import decode_seams, shared_lines
from nfcodec.network.forward import Program


def uses_seams(scaling: Scaling, edges: Edges) -> bool:
    """A lossless tile has no error that could jump."""
    return any(edges) and scaling.width != 1


def prepare_tile(
    zones: Zones, scaling: Scaling, model: Multiscale, first_level: int, edges: Edges, seams: list[np.ndarray]
) -> Tile:
    """Everything that is known before the walk. Its levels last until the thread prepares another tile."""
    roles, given = zones.cell_roles(), zones.roles == GIVEN
    levels = scratch("levels", roles.size, np.float64).reshape(roles.shape)
    if has_holes := HOLE in zones.roles:
        levels.fill(0)  # The walk sets every other cell.
    for zone, level in zip(np.flatnonzero(given), scaling.levels(zones.lows[given]), strict=True):
        np.copyto(levels, level.clip(-MOST_LEVEL, MOST_LEVEL), where=zones.labels == zone)
    on_seams = [(line, roles[line] == CODED) for line in shared_lines(edges)]
    for (line, coded), values in zip(on_seams, seams, strict=False):
        levels[line][coded] = scaling.levels_of_numbers(values[coded]).clip(-MOST_LEVEL, MOST_LEVEL)
        roles[line][coded] = GIVEN
    if roles[0, 0] != GIVEN:
        levels[0, 0] = first_level
    widths = np.array(model.narrowing)
    if scaling.width:
        widths = np.maximum(np.rint(widths * scaling.width), 1)
    pull = 0.0 if scaling.width == 1 else model.pull
    snap = scaling.width > 0
    return Tile(levels, roles, has_holes, scaling.top, widths.astype(np.float32), snap, pull, model.output_contexts)


def decode_plane(
    cursor: Cursor, zones: Zones, model: Multiscale, walker: Walker, program: Program, edges: Edges, seam_step: float
) -> np.ndarray:
    scaling = unpack_scaling(cursor, zones.coded_range())
    first_level, seams = cursor.varint(), []
    if first_level > MOST_LEVEL:
        raise FormatError("its first cell is out of range")
    if uses_seams(scaling, edges):
        seams = decode_seams(cursor.block(), zones.labels.shape, edges, seam_step)
    tile = prepare_tile(zones, scaling, model, first_level, edges, seams)
    walker.decode(tile, program, cursor.block())
    if isinstance(scaling, FloatBits):
        cells = scaling.cells_with(tile.levels, tile.roles == CODED, cursor.block())
    else:
        cells = scaling.cells(tile.levels)
    cells = zones.confine(cells)
    apply_patches(cursor, cells)
    return cells

"""One plane under the multiscale model: the set-up that both directions share, and decoding.

Spec: 7, Before the walk.
"""

import numpy as np

from nfcodec.format.header import Multiscale
from nfcodec.format.multiscale.buffers import WalkPlane
from nfcodec.format.multiscale.scaling import MAX_LEVEL, Scaling
from nfcodec.format.multiscale.seams import decode_seams, shared_lines
from nfcodec.format.multiscale.walker import Walker
from nfcodec.format.network.forward import PackedNetworks
from nfcodec.format.records import MultiscalePart
from nfcodec.format.repeats import copy_originals
from nfcodec.format.tiling import Edges
from nfcodec.format.zones import CODED, GIVEN, HOLE, Zones
from nfcodec.jit.scratch import scratch

NO_ORIGINALS = np.zeros((0, 0), np.int64)


def bin_widths(model: Multiscale, scaling: Scaling) -> np.ndarray:
    """For each pass, from the last one back."""
    widths = np.array(model.narrowing)
    if scaling.levels_per_bin:
        widths = np.maximum(np.rint(widths * scaling.levels_per_bin), 1)
    return widths.astype(np.float32)


def prepare_plane(
    zones: Zones,
    scaling: Scaling,
    model: Multiscale,
    first_level: int,
    edges: Edges,
    seams: list[np.ndarray],
    originals: np.ndarray | None,
) -> WalkPlane:
    """Everything that is known before the walk. Its levels last until the thread prepares another plane."""
    roles = zones.cell_roles()
    levels = scratch("levels", roles.size, np.float64).reshape(roles.shape)
    has_holes = HOLE in zones.roles.tobytes()
    if has_holes:
        levels.fill(0)  # The walk sets every other cell.
    if GIVEN in zones.roles.tobytes():
        given = zones.roles == GIVEN
        for zone, level in zip(np.flatnonzero(given), scaling.levels(zones.lows[given]), strict=True):
            np.copyto(levels, level.clip(-MAX_LEVEL, MAX_LEVEL), where=zones.labels == zone)
    on_seams = [(line, roles[line] == CODED) for line in shared_lines(edges)]
    for (line, coded), values in zip(on_seams, seams, strict=False):
        levels[line][coded] = scaling.levels_of_numbers(values[coded]).clip(-MAX_LEVEL, MAX_LEVEL)
        roles[line][coded] = GIVEN
    if originals is not None:
        # A copy is given as soon as its original has been coded.
        copies = (originals.ravel() != np.arange(roles.size)).reshape(roles.shape)
        np.copyto(roles, GIVEN, where=copies & (roles == CODED))
    if roles[0, 0] != GIVEN:
        levels[0, 0] = first_level
    return WalkPlane(
        levels=levels,
        roles=roles,
        has_holes=has_holes,
        top=scaling.top,
        bin_widths=bin_widths(model, scaling),
        whole_levels=scaling.levels_per_bin > 0,
        pull=0.0 if scaling.lossless else model.pull,
        output_contexts=model.output_contexts,
        originals=NO_ORIGINALS if originals is None else originals,
    )


def decode_plane(
    zones: Zones,
    part: MultiscalePart,
    model: Multiscale,
    edges: Edges,
    seam_step: float,
    walker: Walker,
    heads: PackedNetworks,
    grid: int,
) -> np.ndarray:
    """The cells of `grid`. The walk stops there, which saves three quarters of the work for each grid."""
    scaling = part.scaling
    seams = [] if part.seams is None else decode_seams(part.seams, zones.labels.shape, edges, seam_step)
    plane = prepare_plane(zones, scaling, model, part.first_level, edges, seams, walker.originals)
    walker.decode(plane, heads, part.reference, part.corrections.stream, grid)
    levels = np.ascontiguousarray(plane.levels[:: 2**grid, :: 2**grid])
    if not scaling.has_low_bits:
        cells = scaling.cells(levels)
    elif grid:
        # Where a cell's low bits lie depends on all the cells before it, so a coarser grid goes without them.
        cells = scaling.cells_with(levels, np.ones(levels.shape, bool), None)
    else:
        cells = scaling.cells_with(levels, plane.roles == CODED, part.low_bits)
    cells = copy_originals(zones.thinned(grid).confine(cells), walker.originals, grid)
    part.patches.thinned(grid, zones.labels.shape[1]).apply(cells)
    return cells

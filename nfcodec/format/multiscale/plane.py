"""One plane under the multiscale model: the set-up that both directions share, and decoding.

Spec: 7, Before the walk.
"""

from functools import lru_cache

import numpy as np

from nfcodec.format.header import Multiscale
from nfcodec.format.multiscale.buffers import WalkPlane
from nfcodec.format.multiscale.heads import Heads
from nfcodec.format.multiscale.scaling import MAX_LEVEL, Scaling
from nfcodec.format.multiscale.seams import Seams, decode_seams
from nfcodec.format.multiscale.walker import Walker
from nfcodec.format.records import MultiscalePart
from nfcodec.format.repeats import copy_originals
from nfcodec.format.tiling import Edges
from nfcodec.format.zones import CODED, GIVEN, HOLE, Zones, is_uniform
from nfcodec.jit.decorators import inlined, kernel, unsigned
from nfcodec.jit.scratch import scratch

NO_ORIGINALS = np.zeros((0, 0), np.int64)


@lru_cache(maxsize=64)
def _bin_widths(narrowing: tuple[float, ...], levels_per_bin: int) -> np.ndarray:
    widths = np.array(narrowing)
    return (np.maximum(np.rint(widths * levels_per_bin), 1) if levels_per_bin else widths).astype(np.float32)


def bin_widths(model: Multiscale, scaling: Scaling) -> np.ndarray:
    """For each pass, from the last one back."""
    return _bin_widths(model.narrowing, scaling.levels_per_bin)


@inlined
def _limited(level: float) -> float:
    return min(max(level, -MAX_LEVEL), MAX_LEVEL)


@kernel
def _give_zones(
    labels: np.ndarray, roles: np.ndarray, zone_levels: np.ndarray, levels: np.ndarray, is_mixed: np.ndarray
) -> None:
    """Set the levels of the cells that are not coded."""
    for row in range(len(roles)):
        is_mixed[row] = roles[row, 0] != CODED or not is_uniform(roles[row])
        for column in range(unsigned(roles.shape[1] if is_mixed[row] else 0)):
            if roles[row, column] != CODED:
                levels[row, column] = _limited(zone_levels[labels[row, column]]) if roles[row, column] == GIVEN else 0.0


@kernel
def _give_seams(places: np.ndarray, seam_levels: np.ndarray, roles: np.ndarray, levels: np.ndarray) -> None:
    for at in range(len(places)):
        if roles[places[at]] == CODED:
            levels[places[at]] = _limited(seam_levels[at])
    for place in places:
        roles[place] = max(roles[place], GIVEN)


def prepare_plane(
    zones: Zones,
    scaling: Scaling,
    model: Multiscale,
    first_level: int,
    seams: Seams | None,
    originals: np.ndarray | None,
) -> WalkPlane:
    """Everything that is known before the walk. Its levels last until the thread prepares another plane."""
    roles = zones.cell_roles()
    zone_roles = zones.roles.tobytes()
    levels = scratch("levels", roles.size, np.float64).reshape(roles.shape)
    is_mixed = np.zeros(len(roles), bool)
    if GIVEN in zone_roles or HOLE in zone_roles:
        _give_zones(zones.labels, roles, scaling.levels(zones.lows), levels, is_mixed)
    if seams is not None:
        _give_seams(seams.places, scaling.levels_of_numbers(seams.values), roles.ravel(), levels.ravel())
        is_mixed[0] = is_mixed[-1] = True
    if originals is not None:
        # A copy is given as soon as its original has been coded.
        copies = (originals.ravel() != np.arange(roles.size)).reshape(roles.shape)
        np.copyto(roles, GIVEN, where=copies & (roles == CODED))
        is_mixed.fill(True)
    if roles[0, 0] != GIVEN:
        levels[0, 0] = first_level
    return WalkPlane(
        levels=levels,
        roles=roles,
        is_mixed=is_mixed,
        has_holes=HOLE in zone_roles,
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
    heads: Heads,
    grid: int,
) -> np.ndarray:
    """The cells of `grid`. The walk stops there, which saves three quarters of the work for each grid."""
    scaling = part.scaling
    seams = None if part.seams is None else decode_seams(part.seams, zones.labels.shape, edges, seam_step)
    plane = prepare_plane(zones, scaling, model, part.first_level, seams, walker.originals)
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

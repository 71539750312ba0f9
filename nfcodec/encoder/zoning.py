"""Chooses a tile's zones."""

import math

import numpy as np

from nfcodec.encoder.flat_areas import find_flats
from nfcodec.format.validity import fits
from nfcodec.format.zones import CODED, GIVEN, HOLE, MAX_ZONES, Zones, bits_of, extremes, one_zone_labels
from nfcodec.jit.decorators import kernel
from nfcodec.raster.masked_cells import MaskedCells, numeric_cells

MAX_FILLS = 4
SEARCH_STEP = 67
Zone = tuple[int, np.ndarray]


@kernel
def _label_values(bits: np.ndarray, exact: np.ndarray, values: np.ndarray, first: int, labels: np.ndarray) -> int:
    """Label each exact cell by its value. Returns how many values there are, or -1 if `values` is too short."""
    count = found = 0
    for at in range(len(bits)):
        if exact[at]:
            if count == 0 or values[found] != bits[at]:
                found = 0
                while found < count and values[found] != bits[at]:
                    found += 1
                if found == len(values):
                    return -1
                values[found] = bits[at]
                count = max(count, found + 1)
            labels[at] = first + found
    return count


def _exact_values(cells: np.ndarray, exact: np.ndarray, first: int, labels: np.ndarray) -> np.ndarray | None:
    values = np.empty(MAX_ZONES - first, cells.dtype)
    count = (
        _label_values(bits_of(cells).flatten(), exact.ravel(), bits_of(values), first, labels.ravel())
        if exact.any()
        else 0
    )
    return None if count < 0 else values[:count]


def class_zones(cells: np.ndarray) -> Zones | None:
    """A zone for each value, if there are few enough."""
    labels = np.empty(cells.shape, np.uint8)
    values = _exact_values(cells, np.ones(cells.shape, bool), 0, labels)
    return None if values is None else Zones(labels, np.full(len(values), HOLE, np.uint8), values, values)


@kernel
def _has_company(values: np.ndarray, end: float, gap: float) -> bool:
    """Whether some other value lies within `gap` of `end`. In ordinary ground, one is soon found."""
    for start in range(SEARCH_STEP):
        for at in range(start, len(values), SEARCH_STEP):
            if gap / 1000 < abs(values[at] - end) < gap:
                return True
    return False


def _fills(values: np.ndarray, step: float) -> list[np.generic]:
    """Lone values far outside the rest."""
    fills: list[np.generic] = []
    while len(fills) < MAX_FILLS and len(values):
        low, high = extremes(values).tolist()
        if (gap := float(high) / 3 - float(low) / 3) <= 2 * step:
            break
        found = []
        for end in (end for end in (float(low), float(high)) if not _has_company(values, end, gap)):
            with np.errstate(over="ignore"):
                lone = np.unique(values[np.abs(values - np.float64(end)) < gap])
            found += list(lone) if len(lone) <= MAX_FILLS else []
        if not found:
            break
        fills += found
        values = values[~np.isin(values, found)]
    return fills


def _select(cells: np.ndarray, where: np.ndarray) -> np.ndarray:
    return cells.ravel() if where.all() else cells[where]


def _coded_zones(plane: MaskedCells, coded: np.ndarray, cuts: list[float], labels: np.ndarray) -> list[Zone]:
    """One zone for each side of each cut. Masked cells get their own where they would widen the valid ones'."""
    zones: list[Zone] = []
    cells = plane.cells
    sets = [coded]
    if plane.mask is not None and (hidden := coded & (plane.mask == 0)).any() and (valid := coded & ~hidden).any():
        inner = extremes(cells[valid])
        outer = extremes(cells[hidden])
        sets = [coded] if inner[0] <= outer[0] and outer[1] <= inner[1] else [valid, hidden]
    while sets:
        members = sets.pop(0)
        if not members.any():
            continue
        span = extremes(_select(cells, members))
        if crossed := [np.float64(cut) for cut in cuts if span[0] < np.float64(cut) < span[1]]:
            sets += [members & (cells > crossed[0]), members & (cells <= crossed[0])]
        else:
            if zones:
                labels[members] = len(zones)
            zones.append((CODED, span))
    return zones


def _levels(plane: MaskedCells, sea_level: float | None) -> list[float]:
    """Every cell stays on, above or below each of these."""
    dtype = plane.cells.dtype
    levels = [level for level in (sea_level, *plane.reserved) if level is not None]
    # A level such as 0.1 means the float32 0.1 to those who compare it with float32 cells.
    return [float(dtype.type(level)) if dtype.kind == "f" and fits(level, dtype) else level for level in levels]


def _zones(plane: MaskedCells, exact: np.ndarray, lossy: bool, sea_level: float | None, step: float) -> Zones | None:
    cells = plane.cells
    cuts = []
    if lossy and fits(plane.nodata, cells.dtype):
        cuts.append(float(plane.nodata))  # type: ignore[arg-type]
    for level in _levels(plane, sea_level) if lossy else ():
        cuts.append(level)
        exact = exact | (cells == np.float64(level))
    if plane.mask is None and not exact.any():
        span = extremes(cells)
        low, high = span.tolist()
        if low < high and not any(low < cut < high for cut in cuts):
            return Zones(one_zone_labels(cells.shape), np.array([CODED], np.uint8), span[:1], span[1:])
    labels = np.zeros(cells.shape, np.uint8)
    zones = _coded_zones(plane, ~exact, cuts, labels)
    values = _exact_values(cells, exact, len(zones), labels)
    if values is None:
        return None
    near = np.zeros(len(values), bool)
    if zones:
        low, high = (float(end) for end in extremes(np.concatenate([span for _, span in zones])))
        margin = np.float64(high / 8 - low / 8 + 4 * step)
        with np.errstate(all="ignore"):
            near = numeric_cells(values, plane.nodata) & (low - margin <= values) & (values <= high + margin)
    zones += [(GIVEN if near[at] else HOLE, values[at : at + 1]) for at in range(len(values))]
    # A coded zone of one value needs no model.
    zones = [(HOLE if role == CODED and bits_of(span)[0] == bits_of(span)[1] else role, span) for role, span in zones]
    return Zones.of(labels, zones)


def multiscale_zones(
    surroundings: MaskedCells,
    inside: tuple[slice, slice],
    step: float,
    sea_level: float | None,
    flat_values: np.ndarray,
) -> Zones | None:
    """`step` is 0 for lossless. None if there are too many exact values."""
    surroundings = surroundings._replace(cells=np.ascontiguousarray(surroundings.cells))
    numeric = numeric_cells(surroundings.cells, surroundings.nodata)
    exact = find_flats(surroundings.cells, numeric, flat_values)[inside] | ~numeric[inside]
    plane = surroundings.crop(inside)
    plane = plane._replace(cells=np.ascontiguousarray(plane.cells))
    for fill in _fills(_select(plane.cells, numeric[inside]), step or 4.0 * (plane.cells.dtype.kind != "f")):
        exact |= plane.cells == fill
    if not step and plane.cells.dtype.kind == "f" and np.count_nonzero(zeros := plane.cells == 0) > 0.02 * exact.size:
        exact |= zeros  # The bin next to zero holds every tiny float, so zeros are dear there.
    return _zones(plane, exact, step > 0, sea_level, step or 1.0 * (plane.cells.dtype.kind != "f"))


def field_zones(plane: MaskedCells, sea_level: float | None, band_range: np.ndarray) -> Zones | None:
    """A field is clamped to the band's range, and to a tile's only towards nodata or sea level."""
    zones = _zones(plane, ~numeric_cells(plane.cells, plane.nodata), True, sea_level, 0.0)
    if zones is not None:
        cuts = np.array([cut for cut in (plane.nodata, *_levels(plane, sea_level)) if cut is not None], np.float64)
        shown = np.bincount(zones.labels[plane.usable()], minlength=len(zones.roles)) > 0
        for zone in np.flatnonzero(shown & ~np.isin(zones.lows, cuts.astype(np.result_type(zones.lows, np.float16)))):
            zones.roles[zone] = CODED
            if not ((band_range[0] <= cuts) & (cuts < zones.lows[zone])).any():
                zones.lows[zone] = band_range[0]
            if not ((zones.highs[zone] < cuts) & (cuts <= band_range[1])).any():
                zones.highs[zone] = band_range[1]
    return zones


def with_round_bounds(zones: Zones, step: float) -> Zones:
    """Bounds move inwards by a fraction of a step. Their moves from plane to plane then take a byte each."""
    unit = 2.0 ** math.floor(math.log2(step / 8))
    with np.errstate(all="ignore"):
        lows = (np.ceil(zones.lows / np.float64(unit)) * unit + 0.0).astype(zones.lows.dtype)
        highs = (np.floor(zones.highs / np.float64(unit)) * unit).astype(zones.lows.dtype)
    movable = (zones.roles == CODED) & (zones.lows <= lows) & (lows < highs) & (highs <= zones.highs)
    return Zones(zones.labels, zones.roles, np.where(movable, lows, zones.lows), np.where(movable, highs, zones.highs))

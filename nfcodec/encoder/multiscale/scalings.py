"""Chooses a tile's Scaling: the widest bins that keep the target."""

import math
from fractions import Fraction

import numpy as np

from nfcodec.encoder.error_stats import error_limit
from nfcodec.encoder.multiscale.lattice import (
    finest_lattice,
    integer_spacing,
    last_place,
    lattice_scaling,
    lies_on,
    tile_lattice,
)
from nfcodec.encoder.multiscale.quantizer_config import ErrorTarget
from nfcodec.format.multiscale.scaling import MAX_LEVEL, SMALLEST_STEP, FloatBits, Scaling
from nfcodec.format.zones import bits_of, extremes

JUST_UNDER = 1 - 2.0**-20
MAX_LEVELS_PER_BIN = 63  # Wider bins gain nothing from holding whole levels.
CONTEXT_BITS = 24  # Of a float32.
JUDGED_CELLS = 4096  # Of a tile, for choices that depend on how its values are spread.
PATCH_BITS = 40  # A float32 and its position.
MAX_OUTLIER_SHARE = 1 / 8
# How many steps below and above the typical cell the model reaches. Levels count up from the lowest cell, so a deep
# pit would leave a float32 context no digits for all the others.
REACH_BELOW = 2.0**CONTEXT_BITS
REACH_ABOVE = MAX_LEVEL / 16


def core_range(values: np.ndarray, span: np.ndarray, step: float) -> np.ndarray | None:
    """The range without the few cells that are too far from the rest for the model. None if there are none."""
    if float(span[1]) - float(span[0]) <= step * REACH_BELOW:
        return None
    shares = [MAX_OUTLIER_SHARE, 0.5, 1 - MAX_OUTLIER_SHARE]
    low, middle, high = map(float, np.quantile(values[:: len(values) // JUDGED_CELLS + 1], shares, method="nearest"))
    spread = 64 * (high - low)
    limits = np.array([middle - max(step * REACH_BELOW, spread), middle + max(step * REACH_ABOVE, spread)])
    near = values[(limits[0] <= values) & (values <= limits[1])]
    return extremes(near) if len(values) * (1 - MAX_OUTLIER_SHARE) <= len(near) < len(values) else None


def _float32_reach(values: np.ndarray, limit: float) -> float:
    """How far to let cells move before they are rounded to float32, where that rounding is near the limit.

    Allowing for the largest cell's rounding narrows every bin. Often it is cheaper to patch the few that miss.
    """
    places = np.arange(0, len(values), len(values) // JUDGED_CELLS + 1)
    with np.errstate(all="ignore"):
        spacings = np.spacing(np.abs(values[places]).clip(0, 1e38)).astype(np.float64)
        # From here on, a cell rounds to a float that is past the limit.
        thresholds = (np.floor(limit / spacings) + 0.5) * spacings
        paying = np.mean(np.abs(values[places] - values[places - 1].astype(np.float64)) > limit)
    reaches = np.unique(np.minimum(thresholds, limit))
    misses = (1 - thresholds / reaches[:, None]).clip(0).mean(axis=1)
    return float(reaches[np.argmin(misses * PATCH_BITS - max(paying, 0.01) * np.log2(reaches))])


def _saved_bits(values: np.ndarray, step: float) -> float:
    """For a typical cell, by bins of this width against its own last place."""
    with np.errstate(all="ignore"):
        spacings = np.spacing(np.abs(values[:: len(values) // JUDGED_CELLS + 1])).astype(np.float64)
        return float(np.log2(step / spacings).clip(-PATCH_BITS, CONTEXT_BITS).mean())


def _float_bits(values: np.ndarray, span: np.ndarray) -> Scaling:
    limits = np.finfo(span.dtype)
    used = int(np.bitwise_or.reduce(bits_of(values))) | 1 << limits.nmant
    idle_bits = (used & -used).bit_length() - 1
    exponent = max(int(bits_of(np.abs(span)).max()) >> limits.nmant, 1) + idle_bits
    excess = int(FloatBits(span, exponent, idle_bits).top).bit_length() - CONTEXT_BITS
    return FloatBits(span, exponent + max(excess, 0), idle_bits)


def _stepped(span: np.ndarray, step: float, limit: float) -> tuple[Scaling, float]:
    scaling = Scaling(span, float(np.float32(step * JUST_UNDER)))
    return scaling, max(limit * JUST_UNDER / scaling.unit, 0.5)


def _for_integers(values: np.ndarray, span: np.ndarray, target: ErrorTarget) -> tuple[Scaling, float]:
    spacing = integer_spacing(values, span[0])
    step = target.nominal_step(span.dtype)
    levels_per_bin = 1 if step <= spacing else int(step - 1) // spacing + 1
    snapped = Scaling(span, float(spacing), levels_per_bin=levels_per_bin)
    if (levels_per_bin == 1 and step <= spacing) or (
        target.step is None and not target.pulled and levels_per_bin <= MAX_LEVELS_PER_BIN and snapped.top < 2**22
    ):
        return snapped, (levels_per_bin - 1) / 2
    return _stepped(span, step, np.inf if target.bound is None else math.floor(target.bound) + 0.5)


def _for_floats(
    values: np.ndarray, span: np.ndarray, target: ErrorTarget, lattice: Fraction | None, near_spacing: float
) -> tuple[Scaling, float]:
    spacing = last_place(float(np.abs(span).max()), span.dtype)
    rounding = spacing * (0.5 if span.itemsize == 4 else 4)
    limit = np.inf if target.bound is None else error_limit(target.bound, span.dtype)
    reach = limit - rounding
    if span.itemsize == 4 and 0 < limit < 64 * rounding:
        reach = _float32_reach(values, limit)
    step = min(target.nominal_step(span.dtype), 2 * reach)
    if step <= 1.02 * max(float(lattice or 0), near_spacing, spacing):
        found = (lattice and finest_lattice(values, span, lattice)) or tile_lattice(values, span, step <= spacing)
        if found and step <= found.unit * 1.02:
            return found, 0.0
    if lattice is not None:
        unit = float(lattice)
        levels_per_bin = 1
        if target.step is None and not target.pulled:
            exact = lattice.denominator.bit_count() == 1 and unit / 2 % spacing == 0
            levels_per_bin += int(min(max(limit - (0 if exact else 2.02 * rounding), 0) * 2 / unit, 2**30))
        snapped = lattice_scaling(span, lattice, levels_per_bin)
        gains = (
            step <= unit * 1.02 if levels_per_bin == 1 else levels_per_bin * unit > step * 1.02 and snapped.top < 2**22
        )
        if gains and levels_per_bin <= MAX_LEVELS_PER_BIN and snapped.in_range and lies_on(values, lattice):
            return snapped, (levels_per_bin - 1) / 2
    worthwhile = step > 2 * SMALLEST_STEP and (
        step > 4 * rounding or (span.itemsize == 4 and _saved_bits(values, step) > 1)
    )
    if worthwhile and (stepped := _stepped(span, step, reach))[0].in_range:
        return stepped
    return _float_bits(values, span), 0.0


def choose_scaling(
    values: np.ndarray, span: np.ndarray, target: ErrorTarget, lattice: Fraction | None, near_spacing: float
) -> tuple[Scaling, float]:
    """For the coded `values`. Also returns how far, in levels, a cell may end up from its source.

    A sample of the plane lay on `lattice`, or near one with `near_spacing`.
    """
    if span.dtype.kind == "f":
        return _for_floats(values, span, target, lattice, near_spacing)
    return _for_integers(values, span, target)

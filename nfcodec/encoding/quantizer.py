"""Chooses a tile's Scaling: the widest bins that keep the target."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nfcodec.cells.zones import bits_of
from nfcodec.encoding.lattice import integer_spacing, last_place, lattice_scaling, lies_on
from nfcodec.multiscale.scaling import SMALLEST_STEP, FloatBits, Scaling

JUST_UNDER = 1 - 2.0**-20
LARGEST_STEP = 2.0**126
MOST_SNAPPED_WIDTH = 63  # Wider bins gain nothing from holding whole levels.
CONTEXT_BITS = 24  # Of a float32.


class Fidelity(NamedTuple):
    bound: float | None  # 0 for lossless.
    step: float | None = None  # Chosen for an RMSE or a size. Without it, the bound decides.

    def nominal_step(self, dtype: np.dtype) -> float:
        """The bins' width before any allowance for rounding; 0 if the result is lossless."""
        integers, widest = dtype.kind != "f", LARGEST_STEP
        if self.bound is not None:
            widest = min(
                2 * math.floor(self.bound) + 1.0 if integers and self.bound < widest else 2 * self.bound, widest
            )
        step = min(widest, self.step or widest)
        return 0.0 if integers and step <= 1 else step


def limit_for(bound: float, dtype: np.dtype) -> float:
    """The largest error that also passes where the difference is taken in `dtype`."""
    if dtype.kind != "f":
        return float(math.floor(bound))
    rounded = dtype.type(min(bound, float(np.finfo(dtype).max)))
    return float(rounded if float(rounded) <= bound else np.nextafter(rounded, dtype.type(0)))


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


def _for_integers(values: np.ndarray, span: np.ndarray, fidelity: Fidelity) -> tuple[Scaling, float]:
    spacing, step = integer_spacing(values, span[0]), fidelity.nominal_step(span.dtype)
    width = 1 if step <= spacing else int(step - 1) // spacing + 1
    snapped = Scaling(span, float(spacing), width=width)
    if (width == 1 and step <= spacing) or (
        fidelity.step is None and width <= MOST_SNAPPED_WIDTH and snapped.top < 2**22
    ):
        return snapped, (width - 1) / 2
    return _stepped(span, step, np.inf if fidelity.bound is None else math.floor(fidelity.bound) + 0.5)


def _for_floats(
    values: np.ndarray, span: np.ndarray, fidelity: Fidelity, lattice: Fraction | None
) -> tuple[Scaling, float]:
    spacing = last_place(float(np.abs(span).max()), span.dtype)
    rounding = spacing * (0.5 if span.itemsize == 4 else 4)
    limit = np.inf if fidelity.bound is None else limit_for(fidelity.bound, span.dtype)
    step = min(fidelity.nominal_step(span.dtype), 2 * (limit - rounding))
    if lattice is not None:
        unit, width = float(lattice), 1
        if fidelity.step is None:
            exact = lattice.denominator.bit_count() == 1 and unit / 2 % spacing == 0
            width += int(min(max(limit - (0 if exact else 2.02 * rounding), 0) * 2 / unit, 2**30))
        snapped = lattice_scaling(span, lattice, width)
        gains = step <= unit * 1.02 if width == 1 else width * unit > step * 1.02 and snapped.top < 2**22
        if gains and width <= MOST_SNAPPED_WIDTH and snapped.in_range and lies_on(values, lattice):
            return snapped, (width - 1) / 2
    if step > max(4 * rounding, 2 * SMALLEST_STEP) and (stepped := _stepped(span, step, limit - rounding))[0].in_range:
        return stepped
    return _float_bits(values, span), 0.0


def choose_scaling(
    values: np.ndarray, span: np.ndarray, fidelity: Fidelity, lattice: Fraction | None
) -> tuple[Scaling, float]:
    """For the coded `values`. Also returns how far, in levels, a cell may end up from its source."""
    if span.dtype.kind == "f":
        return _for_floats(values, span, fidelity, lattice)
    return _for_integers(values, span, fidelity)

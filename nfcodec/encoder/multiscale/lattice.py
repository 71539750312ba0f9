"""Finds the lattice that a band's values lie on, such as whole centimetres."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from nfcodec.format.multiscale.scaling import MAX_EXACT, Scaling
from nfcodec.format.zones import extremes

MAX_MISFITS = 0.01  # They are stored as patches.


def last_place(magnitude: float, dtype: np.dtype) -> float:
    """The spacing of floats of this size."""
    return math.ulp(magnitude) * 2.0 ** (52 - np.finfo(dtype).nmant)


def typical_last_place(values: np.ndarray) -> float:
    sizes = np.sort(np.abs(values[:: len(values) // 256 + 1]))
    return last_place(float(sizes[len(sizes) // 2]), values.dtype)


def integer_spacing(values: np.ndarray, low: np.generic) -> int:
    unsigned = f"u{values.itemsize}"
    spacing = np.gcd.reduce((values[:: len(values) // 64 + 1] - low).view(unsigned))
    return 1 if spacing == 1 else max(int(np.gcd.reduce((values - low).view(unsigned))), 1)


def lattice_scaling(span: np.ndarray, lattice: Fraction, levels_per_bin: int) -> Scaling:
    return Scaling(span, float(lattice.numerator), float(lattice.denominator), levels_per_bin)


def lies_on(values: np.ndarray, lattice: Fraction) -> bool:
    scaling = lattice_scaling(extremes(values), lattice, 1)
    if max(lattice.numerator, lattice.denominator) > MAX_EXACT or not scaling.in_range:
        return False
    # A fine binary lattice with misfits is just floats of mixed sizes.
    allowed = 0 if lattice.numerator == 1 and lattice.denominator.bit_count() == 1 and lattice < 2**-8 else MAX_MISFITS
    return bool(np.mean(scaling.cells(scaling.levels(values)) != values) <= allowed)


def _candidates(spacing: float) -> Iterator[Fraction]:
    """k / 100 and k * 0.01f differ in the last bit for many k, so each number is tried both ways."""
    numbers = [Fraction(f"{spacing:.{digits}g}") for digits in range(1, 7)]
    if spacing < 0.5:
        numbers += [Fraction(1, round(1 / spacing)), 1 / Fraction(f"{1 / spacing:.6g}")]
    for number in dict.fromkeys(numbers):
        yield number
        yield Fraction(float(np.float32(number)))


def float_lattice(values: np.ndarray) -> Fraction | None:
    with np.errstate(all="ignore"):
        distinct = np.unique(values).astype(np.float64)
        gaps = np.diff(distinct)
    if len(gaps) < 2:
        return None
    for guess in dict.fromkeys(np.quantile(gaps, [0.25, 0], method="lower")):
        # A lattice near the floats' own spacing saves nothing.
        if max(2 * typical_last_place(values), 1e-12) < guess < 1e12:
            short = gaps[(gaps < 4.5 * guess) & (gaps > guess / 2)]
            spacing = short.sum() / np.rint(short / guess).sum()
            for lattice in _candidates(spacing):
                if lies_on(values[:: len(values) // 2048 + 1], lattice):
                    return lattice
    return None

"""Finds the lattice that a band's values lie on, such as whole centimetres."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from nfcodec.format.multiscale.near_lattice import MAX_POINTS, NearLattice
from nfcodec.format.multiscale.scaling import MAX_EXACT, Scaling
from nfcodec.format.zones import extremes

MAX_MISFITS = 0.01  # They are stored as patches.
MAX_PATCHED_SHARE = 0.001  # With more, a near lattice lists them in fewer bytes.
SEARCHED_CELLS = 2**15
FITTED_CELLS = 2048
GAP_QUANTILES = np.array([0.005, 0.05, 0.3, 0.6])
MIN_GAPS = 8
MIN_PLACES = 5  # A lattice whose points are fewer last places apart saves nothing.
NEAR = 1 / 6  # Of the spacing. By chance, a third of all values are so near.
MIN_NEAR_SHARE = 0.65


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


def _guesses(distinct: np.ndarray, noise: float) -> Iterator[tuple[float, float]]:
    """Spacings that the short gaps between values are multiples of, each with a value that lies on its lattice."""
    gaps = np.diff(distinct)
    ordered = np.sort(gaps[gaps > noise])
    tried = 0.0
    for guess in ordered[(GAP_QUANTILES * len(ordered)).astype(int)] if len(ordered) >= MIN_GAPS else ():
        if guess < 1.2 * tried:
            continue
        tried = guess
        guess = np.median(ordered[(ordered > 0.7 * guess) & (ordered < 1.4 * guess)])
        multiples = gaps / guess
        short = (multiples > 0.5) & (multiples < 4.5)
        whole = short & (np.abs(multiples - np.rint(multiples)) < 0.15)
        if np.count_nonzero(whole) >= max(MIN_NEAR_SHARE * np.count_nonzero(short), MIN_GAPS):
            starts = distinct[:-1][whole]
            yield float(gaps[whole].sum() / np.rint(multiples[whole]).sum()), float(starts[len(starts) // 2])


def _refined(values: np.ndarray, spacing: float, point: float) -> tuple[float, float]:
    """By least squares, over ever more of the lattice around `point`. The last rounds leave out all but the nearest."""
    offsets = values - point
    shift = 0.0
    reaches = [16.0]
    while reaches[-1] * spacing < np.abs(offsets).max() and reaches[-1] < MAX_POINTS:
        reaches.append(reaches[-1] * 6)
    for reach in [*reaches, np.inf, np.inf]:
        numbers = np.rint((offsets - shift) / spacing)
        misfits = offsets - shift - numbers * spacing
        tolerance = 0.2 * spacing if reach < np.inf else min(4 * np.median(np.abs(misfits)), 0.2 * spacing)
        near = (np.abs(numbers) <= reach) & (np.abs(misfits) <= tolerance)
        numbers = numbers[near]
        if len(numbers) >= 4 and (centred := numbers - numbers.mean()).any():
            slope = (centred * misfits[near]).sum() / (centred * centred).sum()
            shift += misfits[near].mean() - slope * numbers.mean()
            spacing += slope
    return float(spacing), float(point + shift)


def near_lattice(values: np.ndarray, min_share: float = MIN_NEAR_SHARE) -> tuple[float, float] | None:
    """The spacing and a point of the coarsest lattice that most values lie near."""
    with np.errstate(all="ignore"):
        distinct, counts = np.unique(values[:: len(values) // SEARCHED_CELLS + 1], return_counts=True)
        typical = distinct.repeat(counts)[:: counts.sum() // FITTED_CELLS + 1].astype(np.float64)
        # Edited cells seldom share a value.
        shared = counts > 1
        distinct = distinct[shared] if counts[shared].sum() > counts.sum() / 2 and shared.sum() > 64 else distinct
        float_type = np.dtype(np.float32) if _is_widened(typical) else values.dtype
        noise = MIN_PLACES * last_place(float(np.median(np.abs(typical))), float_type)
        found = None
        for guess in _guesses(distinct.astype(np.float64), noise):
            spacing, point = _refined(typical, *guess)
            fractions = (typical - point) / spacing
            if np.mean(np.abs(fractions - np.rint(fractions)) < NEAR) >= min_share and spacing > noise:
                found = spacing, point
                break
    return found


def _is_widened(values: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return bool(np.mean(values.astype(np.float32) == values) > 1 - MAX_MISFITS)


def _exact_scaling(few: np.ndarray, span: np.ndarray, lattice: Fraction) -> Scaling | None:
    if max(lattice.numerator, lattice.denominator) > MAX_EXACT:
        return None
    exact = lattice_scaling(span, lattice, 1)
    fits = exact.in_range and np.count_nonzero(exact.cells(exact.levels(few)) != few) <= MAX_PATCHED_SHARE * len(few)
    return exact if fits else None


def finest_lattice(values: np.ndarray, span: np.ndarray, lattice: Fraction) -> Scaling | None:
    """A known lattice's scaling, if the values lie on it and use neighbouring points. That spares the search."""
    few = values[:: len(values) // FITTED_CELLS + 1]
    if exact := _exact_scaling(few, span, lattice):
        gaps = np.diff(np.unique(exact.levels(few)))
        if np.count_nonzero(gaps == 1) > len(gaps) / 8:
            return exact
    return None


def tile_lattice(values: np.ndarray, span: np.ndarray, lossless: bool) -> Scaling | None:
    """A lossless scaling for values that lie on a lattice or near one."""
    # Cells off the lattice keep every bit, which a lossy file can afford only for few.
    if (
        not (found := near_lattice(values, MIN_NEAR_SHARE if lossless else 1 - 2 * MAX_MISFITS))
        or not 1e-12 < found[0] < 1e12
    ):
        return None
    spacing, point = found
    few = values[:: len(values) // FITTED_CELLS + 1]
    for lattice in itertools.islice(_candidates(spacing), 6):
        if abs(lattice / spacing - 1) < 1e-3 and (exact := _exact_scaling(few, span, lattice)):
            return exact
    widened = span.itemsize == 8 and _is_widened(few)
    low = float(span[0])
    # Round parameters are the same from plane to plane, and so are stored once.
    simple = NearLattice(span, widened, float(np.float32(spacing)), 0.0)
    if simple.in_range and not simple.pack_low_bits(few, np.ones(len(few), bool)):
        return simple
    scaling = NearLattice(span, widened, spacing, point - low - round((point - low) / spacing) * spacing)
    return scaling if scaling.in_range else None

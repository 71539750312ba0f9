"""Floats on no lattice, losslessly: a bin on one even scale for the model, and the bits below it, raw.

It is all integer work, so subnormals and -0.0 are no special case.

Spec: 7, Scaling.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nfcodec.jit.decorators import inlined, kernel


class FloatLayout(NamedTuple):
    mantissa_bits: int
    magnitude_bits: int
    exponent: int  # A bin is as wide as the last place of a float with this biased exponent.
    idle_bits: int  # Low mantissa bits that are zero in every coded cell.

    @classmethod
    def of(cls, dtype: np.dtype, exponent: int, idle_bits: int) -> "FloatLayout":
        return cls(int(np.finfo(dtype).nmant), 8 * dtype.itemsize - 1, exponent, idle_bits)


@kernel
def find_bins(bits: np.ndarray, layout: FloatLayout, bins: np.ndarray) -> None:
    """Negative floats get negative bins, from -1 down."""
    implicit = 1 << layout.mantissa_bits
    for at in range(len(bits)):
        magnitude = bits[at] & ((1 << layout.magnitude_bits) - 1)
        exponent = magnitude >> layout.mantissa_bits
        significand = magnitude & (implicit - 1) | (implicit if exponent else 0)
        size = significand >> min(max(layout.exponent - max(exponent, 1), 0), 63)
        bins[at] = ~size if bits[at] < 0 else size


@inlined
def _bin_start(size: int, layout: FloatLayout) -> tuple[int, int]:
    """The bits of the smallest magnitude in a bin, and how many low bits are still open."""
    if size == 0:
        return 0, layout.magnitude_bits
    shift = max(min(layout.mantissa_bits - 63 + leading_zeros(size), layout.exponent - 1), 0)
    return (size << shift) + ((layout.exponent - shift - 1) << layout.mantissa_bits), shift


@kernel
def code_low_bits(
    bins: np.ndarray, coded: np.ndarray, layout: FloatLayout, bits: np.ndarray, stream: np.ndarray, writing: bool
) -> int:
    """Move the coded cells' open bits from `bits` to the zeroed uint64 `stream`, or back. Returns their number."""
    position = 0
    for at in range(len(bins)):
        if not coded[at]:
            continue
        start, open_bits = _bin_start(~bins[at] if bins[at] < 0 else bins[at], layout)
        count = max(open_bits - layout.idle_bits, 0)
        low = np.uint64(0)
        if count and (position >> 6) + 1 < len(stream):
            word = position >> 6
            used = np.uint64(position & 63)
            ones = np.uint64((1 << count) - 1)
            carry = np.uint64(63) - used
            one = np.uint64(1)
            if writing:
                low = np.uint64(bits[at] >> layout.idle_bits) & ones
                stream[word] |= low << used
                stream[word + 1] |= low >> carry >> one
            else:
                low = (stream[word] >> used | stream[word + 1] << carry << one) & ones
        position += count
        bits[at] = start | np.int64(low) << layout.idle_bits | (-1 << layout.magnitude_bits if bins[at] < 0 else 0)
    return position

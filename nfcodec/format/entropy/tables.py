"""The format's fixed probability tables for correction indices.

A table belongs to a spread, a tail weight and the prediction's offset from its bin's centre. The
distribution's upper tail is (1 + (0.78 z + 0.36 z^2) / tail)^-tail / 2: close to a Gaussian's for a large
`tail`, and a power law for a small one.

Spec: 8, Tables.
"""

from functools import cache
from typing import Any

import numpy as np

from nfcodec.jit.decorators import inlined, kernel
from nfcodec.jit.scratch import aligned_zeros

LINEAR_TERM = 0.78
SQUARE_TERM = 0.36
SPREADS_PER_OCTAVE = 8
LOWEST_OCTAVE = -5
SPREADS = 61
# In eighths, so that square roots and products give the power. Close to 2^(n / 2) from the third on.
TAIL_EIGHTHS = np.array([2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256])
LOWEST_TAIL_OCTAVE = -2
HIGHEST_TAIL_OCTAVE = 5
TAILS_PER_OCTAVE = 2
TAILS = len(TAIL_EIGHTHS)
OFFSETS_PER_BIN = 16
OFFSETS = OFFSETS_PER_BIN // 2 + 1  # From a bin's centre to its edge.

PRECISION = 16
SLOT_MASK = (1 << PRECISION) - 1
SLOT_BIAS = 1 << (PRECISION - 1)  # Before AVX-512, x86 compares only signed numbers.
TOKENS = 64
ESCAPE = TOKENS - 1
# Token 0 is index 0. Tokens 2n - 1 and 2n are the positive and negative magnitudes of class n.
CLASS_BITS = np.array([0] * 24 + [2, 3, 4, 5, 6, 7, 8, 9])
CLASS_START = np.concatenate([[0], np.cumsum(1 << CLASS_BITS)])
PLAIN_CLASSES = 24
Slots = Any  # An integer, or lanes of them.


@inlined
def _upper_tail(distance: float, eighths: int) -> float:
    factor = 1.0 / (1.0 + (LINEAR_TERM + SQUARE_TERM * distance) * distance / (eighths / 8))
    factor = np.sqrt(np.sqrt(np.sqrt(factor)))
    tail = 0.5
    while eighths:
        if eighths & 1:
            tail *= factor
        factor *= factor
        eighths >>= 1
    return tail


@kernel
def _fill(starts: np.ndarray, spreads: np.ndarray) -> None:
    total = 1 << PRECISION
    shared = total - TOKENS  # The rest allows for rounding each token's share up.
    for table in range(SPREADS * TAILS * OFFSETS):
        spread = spreads[table // (TAILS * OFFSETS)]
        eighths = TAIL_EIGHTHS[table // OFFSETS % TAILS]
        offset = table % OFFSETS / OFFSETS_PER_BIN
        # From the rarest token to the commonest, which takes what is left.
        above = _upper_tail((CLASS_START[-1] - 0.5 - offset) / spread, eighths)
        below = _upper_tail((CLASS_START[-1] - 0.5 + offset) / spread, eighths)
        start = total - 1 - int((above + below) * shared)
        starts[table * TOKENS + ESCAPE] = start
        for token in range(ESCAPE - 1, 0, -1):
            edge = CLASS_START[(token + 1) // 2] - 0.5
            if token & 1:
                outer = above
                above = _upper_tail((edge - offset) / spread, eighths)
                start -= int((above - outer) * shared + 0.5)
            else:
                outer = below
                below = _upper_tail((edge + offset) / spread, eighths)
                start -= int((below - outer) * shared + 0.5)
            starts[table * TOKENS + token] = start


@cache
def token_bounds() -> np.ndarray:
    """For each token of each table, the slot before its first, less SLOT_BIAS. So the next entry is its last slot.

    Token 0 wraps round to the highest int16. A slot's token is therefore the number of its table's bounds below it.
    """
    eighth_octave = np.sqrt(np.sqrt(np.sqrt(2.0)))
    spreads = np.cumprod([2.0**LOWEST_OCTAVE] + [eighth_octave] * (SPREADS - 1))
    starts = aligned_zeros(SPREADS * TAILS * OFFSETS * TOKENS + 1, np.uint16)
    _fill(starts, spreads)
    starts -= SLOT_BIAS + 1
    return starts.view(np.int16)


@inlined
def slots_of(bounds: Slots) -> tuple[Slots, Slots]:
    """A token's first slot and its number of slots, from its own bound and the next as a pair."""
    return (bounds + (SLOT_BIAS + 1)) & SLOT_MASK, ((bounds >> PRECISION) - bounds) & SLOT_MASK

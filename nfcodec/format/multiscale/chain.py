"""A chained plane's reference: a weighted sum of earlier planes. The walk codes what it leaves. Spec: 7, Chains."""

from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.wire import Cursor, signed_varint
from nfcodec.jit.decorators import kernel
from nfcodec.jit.lanes import clamp, load, nearest, repeated, store
from nfcodec.jit.vectors import LANES

MAX_TERMS = 15
MAX_SHIFT = 15
MAX_WEIGHT = 2**24  # A float32 holds it exactly.
REFERENCE_FRACTIONS = 4096.0  # As with predictions, this keeps subnormals out.
MAX_REFERENCE = 2.0**44


class Reference(NamedTuple):
    planes_back: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()  # In units of 2^-shift.
    shift: int = 0

    def pack(self) -> bytes:
        terms = (
            bytes([back - 1]) + signed_varint(weight)
            for back, weight in zip(self.planes_back, self.weights, strict=True)
        )
        return bytes([len(self.weights) | self.shift << 4]) + b"".join(terms)

    @classmethod
    def parse(cls, cursor: Cursor, position: int) -> "Reference":
        """For the plane at this position in its group."""
        shift, count = divmod(cursor.byte(), 16)
        terms = [(cursor.byte() + 1, cursor.signed_varint()) for _ in range(count)]
        if any(back > position or abs(weight) > MAX_WEIGHT for back, weight in terms):
            raise FormatError("its reference is not valid")
        return cls(tuple(back for back, _ in terms), tuple(weight for _, weight in terms), shift)


@kernel
def sum_planes(history: np.ndarray, starts: np.ndarray, weights: np.ndarray, first: int, reference: np.ndarray) -> None:
    """From `first` on. Each term's plane is at its start in `history`."""
    for at in range(first, len(reference), LANES):
        total = repeated(0.0)
        for term in range(len(starts)):
            total += load(history, starts[term] + at) * weights[term]
        total = clamp(total, -MAX_REFERENCE, MAX_REFERENCE)
        store(reference, at, nearest(total * REFERENCE_FRACTIONS) * (1 / REFERENCE_FRACTIONS))


@kernel
def add_reference(left: np.ndarray, reference: np.ndarray, first: int, contexts: np.ndarray) -> None:
    """From `first` on, turn what the reference `left` back into whole contexts."""
    for at in range(first, len(reference), LANES):
        store(contexts, at, load(left, at) + load(reference, at))

"""A chained plane's reference: a weighted sum of earlier planes. The walk codes what it leaves. Spec: 7, Chains."""

from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.wire import Cursor, signed_varint
from nfcodec.jit.decorators import subroutine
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


class Chain(NamedTuple):
    """A Reference as the walk takes it."""

    history: np.ndarray  # The whole contexts of the chain's planes, one after another.
    starts: np.ndarray  # Where each term's plane is in that.
    weights: np.ndarray  # float32.
    own_start: int  # Where the current plane goes.


NO_CHAIN = Chain(np.zeros(0, np.float32), np.zeros(0, np.int64), np.zeros(0, np.float32), 0)


@subroutine
def sum_planes(chain: Chain, first: int, reference: np.ndarray) -> None:
    """From `first` on."""
    for at in range(first, len(reference), LANES):
        total = repeated(0.0)
        for term in range(len(chain.weights)):
            total += load(chain.history, chain.starts[term] + at) * chain.weights[term]
        total = clamp(total, -MAX_REFERENCE, MAX_REFERENCE)
        store(reference, at, nearest(total * REFERENCE_FRACTIONS) * (1 / REFERENCE_FRACTIONS))


@subroutine
def add_reference(chain: Chain, first: int, reference: np.ndarray, left: np.ndarray) -> None:
    """From `first` on, turn what the reference `left` back into whole contexts."""
    for at in range(first, len(reference), LANES):
        store(chain.history, chain.own_start + at, load(left, at) + load(reference, at))

"""Signed integers through the adaptive coder: int8 weights, seams and patch positions. Spec: 5, Integer streams."""

import numpy as np

from nfcodec.format.entropy.binary import ONE, Coder, code_adaptive, code_bit, finish, new_reader, new_writer
from nfcodec.jit.decorators import int64, kernel

MAX_LENGTH = 62
STATES_PER_GROUP = 128


@kernel
def _code(coder: Coder, states: np.ndarray, groups: np.ndarray, values: np.ndarray) -> None:
    """The magnitude's bit length in unary, its lower bits, then the sign."""
    for at in range(len(values)):
        first = groups[at] * STATES_PER_GROUP
        magnitude = abs(values[at])
        length = int64(0)
        while length < MAX_LENGTH and code_adaptive(coder, states, first + length, int64(magnitude >> length > 0)):
            length += 1
        value = min(length, 1)
        for position in range(length - 2, -1, -1):
            bit = (magnitude >> position) & 1
            if position == length - 2:
                value = 2 * value + code_adaptive(coder, states, first + 64 + length, bit)
            else:
                value = 2 * value + code_bit(coder, int64(ONE // 2), bit)
        negative = length > 0 and code_bit(coder, int64(ONE // 2), int64(values[at] < 0))
        values[at] = -value if negative else value


def _run(coder: Coder, groups: np.ndarray, values: np.ndarray) -> None:
    states = np.zeros((groups.max(initial=0) + 1) * STATES_PER_GROUP, np.int32)
    _code(coder, states, groups.astype(np.int64, copy=False), values)


def pack_integers(values: np.ndarray, groups: np.ndarray) -> bytes:
    """Values with the same number in `groups` share their statistics."""
    writer = new_writer(32 * len(values) + 4096)
    _run(writer, groups, values.astype(np.int64))
    return finish(writer)


def unpack_integers(data: bytes, groups: np.ndarray) -> np.ndarray:
    values = np.zeros(len(groups), np.int64)
    _run(new_reader(data), groups, values)
    return values

"""An adaptive binary arithmetic coder. The same calls write and read, so each model is written once.

Spec: 5, The adaptive coder.
"""

from typing import NamedTuple

import numpy as np

from nfcodec.jit.decorators import inlined, int64, unsigned

LOW, HIGH, WINDOW, POSITION, WRITING = range(5)
ONE = 1 << 16
WORD_MASK = 0xFFFFFFFF
# A context's state is its probability of a 1 in 22 bits, less a half, over an 8-bit count.
FINE_ONE = 1 << 22
MAX_COUNT = 255
RATES = ONE * 2 // (2 * np.arange(MAX_COUNT + 1) + 3)


class Coder(NamedTuple):
    data: np.ndarray
    registers: np.ndarray


def new_writer(capacity: int) -> Coder:
    return Coder(np.empty(capacity, np.uint8), np.array([0, WORD_MASK, 0, 0, 1]))


def new_reader(data: bytes) -> Coder:
    window = int.from_bytes(data[:4].ljust(4, b"\0"), "big")
    return Coder(np.frombuffer(data, np.uint8).copy(), np.array([0, WORD_MASK, window, 4, 0]))


def finish(writer: Coder) -> bytes:
    """The stream. A reader sees zeros past its end, so one more byte is enough to land in the interval."""
    low = int(writer.registers[LOW])
    position = int(writer.registers[POSITION])
    assert position <= len(writer.data), "the writer's capacity is a worst case"
    return (writer.data[:position].tobytes() + bytes([-(-low >> 24)])).rstrip(b"\0")


@inlined
def code_bit(coder: Coder, probability: int, bit: int) -> int:
    """Write `bit`, or read one in its place. `probability` is that of a 1, from 1 to ONE - 1."""
    data, registers = coder
    low = registers[LOW]
    high = registers[HIGH]
    window = registers[WINDOW]
    writing = registers[WRITING]
    split = low + (((high - low) * probability) >> 16)
    if not writing:
        bit = int64(window <= split)
    low, high = (low, split) if bit else (split + 1, high)
    while (low ^ high) >> 24 == 0:
        position = registers[POSITION]
        window = (window << 8) & WORD_MASK
        if position < len(data):
            if writing:
                data[position] = low >> 24
            window |= data[position]
        low = (low << 8) & WORD_MASK
        high = ((high << 8) & WORD_MASK) | 0xFF
        registers[POSITION] = position + 1
        registers[WINDOW] = window
    registers[LOW] = low
    registers[HIGH] = high
    return bit


@inlined
def probability_of(state: int) -> int:
    return min(max(((state >> 8) + FINE_ONE // 2) >> 6, 1), ONE - 1)


@inlined
def learned(state: int, bit: int) -> int:
    count = state & 0xFF
    leaning = state >> 8
    goal = FINE_ONE // 2 - 1 if bit else -FINE_ONE // 2
    return ((leaning + (((goal - leaning) * RATES[unsigned(count)]) >> 16)) << 8) | min(count + 1, MAX_COUNT)


@inlined
def code_adaptive(coder: Coder, states: np.ndarray, context: int, bit: int) -> int:
    """Code a bit with what `states[context]`, at first zero, has learned."""
    state = int64(states[unsigned(context)])
    bit = code_bit(coder, probability_of(state), bit)
    states[unsigned(context)] = learned(state, bit)
    return bit

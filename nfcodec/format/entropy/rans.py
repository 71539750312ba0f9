"""Table rANS for correction indices. Two states take turns, so that the CPU overlaps their work.

An index comes with a `code`: its table's number, plus SHIFT_UNIT for each low bit that is stored raw
because the spread is wider than any table's.

Spec: 8, Corrections.
"""

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.tables import (
    CLASS_BITS,
    CLASS_START,
    ESCAPE,
    PLAIN_CLASSES,
    PRECISION,
    TOKENS,
    token_starts,
)
from nfcodec.jit.decorators import inlined, int64, kernel, subroutine
from nfcodec.jit.lanes import count_at_most
from nfcodec.jit.scratch import scratch

SHIFT_UNIT = 1 << 14
LOWEST_STATE = 1 << 24
STATE_BYTES = 5
SLOT_MASK = (1 << PRECISION) - 1
LENGTH_BITS = 6
MAX_WORDS_PER_INDEX = 9


@inlined
def _refill(state: int, words: np.ndarray, position: int) -> tuple[int, int]:
    # A damaged stream rereads its last word, and `check_end` reports it.
    word = words[np.uint64(min(position, len(words) - 1))]
    low = state < LOWEST_STATE
    return ((state << 16) | word) if low else state, position + low


@inlined
def _read_raw(state: int, words: np.ndarray, position: int, count: int) -> tuple[int, int, int]:
    value = 0
    while count > 0:
        step_bits = min(count, 16)
        value = (value << step_bits) | (state & ((1 << step_bits) - 1))
        state, position = _refill(state >> step_bits, words, position)
        count -= step_bits
    return value, state, position


@inlined
def read_index(starts: np.ndarray, code: int, state: int, words: np.ndarray, position: int) -> tuple[int, int, int]:
    """Returns the index, the new state and the new position."""
    table_at = (code & (SHIFT_UNIT - 1)) * TOKENS
    shift = code >> 14
    slot = state & SLOT_MASK
    token = count_at_most(starts, table_at, slot) - 1
    start = int64(starts[np.uint64(table_at + token)])
    frequency = (int64(starts[np.uint64(table_at + token + 1)]) - start) & SLOT_MASK
    state, position = _refill(frequency * (state >> PRECISION) + slot - start, words, position)
    size = (token + 1) >> 1
    positive = token & 1
    if size >= PLAIN_CLASSES:
        if token == ESCAPE:
            length, state, position = _read_raw(state, words, position, LENGTH_BITS)
            folded, state, position = _read_raw(state, words, position, length)
            size = folded >> 1
            positive = folded & 1
        else:
            extra, state, position = _read_raw(state, words, position, CLASS_BITS[size])
            size = CLASS_START[size] + extra
    index = size if positive else -size
    if shift:
        low_bits, state, position = _read_raw(state, words, position, shift)
        index = (index << shift) + (1 << (shift - 1)) - low_bits
    return index, state, position


@inlined
def _write(state: int, words: np.ndarray, position: int, start: int, frequency: int) -> tuple[int, int]:
    full = state >= frequency * LOWEST_STATE
    words[np.uint64(position - 1)] = state & 0xFFFF
    state = state >> 16 if full else state
    quotient = int64(np.uint64(state) // np.uint64(frequency))
    return (quotient << PRECISION) + state - quotient * frequency + start, position - full


@subroutine
def _write_raw(state: int, words: np.ndarray, position: int, value: int, count: int) -> tuple[int, int]:
    while count > 0:
        step_bits = (count - 1) % 16 + 1
        if state >= LOWEST_STATE << (16 - step_bits):
            position -= 1
            words[position] = state & 0xFFFF
            state >>= 16
        state = (state << step_bits) | (value & ((1 << step_bits) - 1))
        value >>= step_bits
        count -= step_bits
    return state, position


@kernel
def _write_all(starts: np.ndarray, codes: np.ndarray, indices: np.ndarray, words: np.ndarray) -> tuple[int, int, int]:
    state = LOWEST_STATE
    other = LOWEST_STATE
    position = len(words)
    for cell in range(len(codes) - 1, -1, -1):
        state, other = other, state
        table_at = (codes[cell] & (SHIFT_UNIT - 1)) * TOKENS
        shift = codes[cell] >> 14
        index = indices[cell]
        if shift:
            high = (index + (1 << (shift - 1)) - 1) >> shift
            low_bits = (high << shift) + (1 << (shift - 1)) - index
            state, position = _write_raw(state, words, position, low_bits, shift)
            index = high
        size = size_class = abs(index)
        if size >= PLAIN_CLASSES:
            size_class = PLAIN_CLASSES
            while size_class < len(CLASS_BITS) and size >= CLASS_START[size_class + 1]:
                size_class += 1
        at = table_at + min(2 * size_class - (index > 0), ESCAPE)
        if at == table_at + ESCAPE or starts[at] == starts[at + 1]:
            at = table_at + ESCAPE
            folded = 2 * size + (index > 0)
            length = 0
            while folded >> length:
                length += 1
            state, position = _write_raw(state, words, position, folded, length)
            state, position = _write_raw(state, words, position, length, LENGTH_BITS)
        elif size >= PLAIN_CLASSES:
            extra = size - CLASS_START[size_class]
            state, position = _write_raw(state, words, position, extra, CLASS_BITS[size_class])
        start = int64(starts[np.uint64(at)])
        frequency = (int64(starts[np.uint64(at + 1)]) - start) & SLOT_MASK
        state, position = _write(state, words, position, start, frequency)
    return state, other, position


def write_stream(codes: np.ndarray, indices: np.ndarray) -> bytes:
    words = scratch("words", len(codes) * MAX_WORDS_PER_INDEX + 1, "<u2")
    *states, position = _write_all(token_starts(), codes, indices, words)
    return b"".join(state.to_bytes(STATE_BYTES, "little") for state in states) + words[position:].tobytes()


def open_stream(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The words, with a spare one, and the cursor: both states and the position."""
    if len(data) < 2 * STATE_BYTES or len(data) % 2:
        raise FormatError("its corrections are cut short")
    states = [int.from_bytes(data[at : at + STATE_BYTES], "little") for at in (0, STATE_BYTES)]
    return np.frombuffer(data + b"\0\0", "<u2", offset=2 * STATE_BYTES).copy(), np.array([*states, 0])


def check_end(words: np.ndarray, cursor: np.ndarray) -> None:
    if cursor.tolist() != [LOWEST_STATE, LOWEST_STATE, len(words) - 1]:
        raise FormatError("its corrections do not end where they should")

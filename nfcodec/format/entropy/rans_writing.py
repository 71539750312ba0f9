"""Writes correction indices, from the last to the first. Spec: 8, Corrections."""

from bisect import bisect

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nfcodec.format.entropy.rans import (
    LENGTH_BITS,
    LOWEST_STATE,
    MAX_VECTOR_CODE,
    MAX_WORDS_PER_INDEX,
    PLAIN_TOKENS,
    SHIFT_BITS,
    SHIFT_UNIT,
    STATE_BYTES,
    USUAL_STATES,
    WORD_BITS,
    WORD_MASK,
)
from nfcodec.format.entropy.tables import (
    CLASS_BITS,
    CLASS_START,
    ESCAPE,
    PLAIN_CLASSES,
    PRECISION,
    slots_of,
    token_bounds,
)
from nfcodec.jit.decorators import inlined, int64, kernel, unsigned
from nfcodec.jit.lanes import (
    any_less,
    at_least,
    clamp,
    flags_less,
    load,
    store,
    to_doubles,
    to_integers,
    to_longs,
    where_less,
)
from nfcodec.jit.scratch import scratch
from nfcodec.jit.searching import load_pair
from nfcodec.jit.vectors import LANES

# A state takes four bytes. From these numbers of indices other than 0 on, more states take under 0.5% of the stream.
STATE_COUNTS = (USUAL_STATES, 4, 32)
NONZERO_INDICES = (2_500, 25_000)
SURVEY_STEP = 13
MAX_VECTOR_INDEX = 2.0**28  # No plain token reaches it, and four times it fit an int32.
# The parts of the int32 room through which single values enter and leave a vector.
BOUNDS, TOKEN_WORDS, SHIFT_WORDS, LANES_END = range(0, 4 * LANES, LANES)


@inlined
def _make_room(state: int, words: np.ndarray, position: int, limit: int) -> tuple[int, int]:
    """It has no branch, which the CPU could not predict."""
    is_full = int64(state >= limit)
    words[unsigned(position - 1)] = state & WORD_MASK
    return state >> (WORD_BITS * is_full), position - is_full


@inlined
def _write_raw(state: int, words: np.ndarray, position: int, value: int, count: int) -> tuple[int, int]:
    while count > 0:
        step_bits = (count - 1) % WORD_BITS + 1
        state, position = _make_room(state, words, position, LOWEST_STATE << (WORD_BITS - step_bits))
        state = (state << step_bits) | (value & ((1 << step_bits) - 1))
        value >>= step_bits
        count -= step_bits
    return state, position


@inlined
def _folded(index: int) -> int:
    """0, 1, -1, 2 and so on become 0, 1, 2, 3. For a plain class, that is the token."""
    return abs(4 * index - 1) >> 1


@inlined
def _write_rare(
    bounds: np.ndarray, table_at: int, index: int, state: int, words: np.ndarray, position: int
) -> tuple[int, int, int]:
    """Writes the bits that follow the token of a large or unlikely index. Returns the token, state and position."""
    size = abs(index)
    size_class = min(size, PLAIN_CLASSES)
    while size_class < len(CLASS_BITS) and size >= CLASS_START[size_class + 1]:
        size_class += 1
    token = min(2 * size_class - (index > 0), ESCAPE)
    if token < ESCAPE and bounds[table_at + token] != bounds[table_at + token + 1]:
        state, position = _write_raw(state, words, position, size - CLASS_START[size_class], CLASS_BITS[size_class])
        return token, state, position
    signed = 2 * size + (index > 0)
    length = 64 - leading_zeros(signed)
    state, position = _write_raw(state, words, position, signed, length)
    state, position = _write_raw(state, words, position, length, int64(LENGTH_BITS))
    return ESCAPE, state, position


@inlined
def _write_singly(
    bounds: np.ndarray,
    codes: np.ndarray,
    indices: np.ndarray,
    words: np.ndarray,
    states: np.ndarray,
    start: int,
    position: int,
) -> int:
    """The LANES indices from `start` on, or as many as there are. Returns the new position."""
    for cell in range(min(start + LANES, len(codes)) - 1, start - 1, -1):
        turn = unsigned(cell & (len(states) - 1))
        state = states[turn]
        code = int64(codes[unsigned(cell)])
        index = int64(indices[unsigned(cell)])
        if code >= SHIFT_UNIT:
            shift = code // SHIFT_UNIT
            code %= SHIFT_UNIT
            half = 1 << (shift - 1)
            high = (index + half - 1) >> shift
            state, position = _write_raw(state, words, position, (high << shift) + half - index, shift)
            index = high
        at = code + _folded(index)
        if unsigned(index + PLAIN_CLASSES - 1) >= PLAIN_TOKENS or bounds[unsigned(at)] == bounds[unsigned(at + 1)]:
            token, state, position = _write_rare(bounds, code, index, state, words, position)
            at = code + token
        first_slot, frequency = slots_of(int64(load_pair(bounds, at)))
        state, position = _make_room(state, words, position, frequency * LOWEST_STATE)
        # A state has 40 bits, so the float64 quotient is exact enough. It is faster than an integer one.
        quotient = int64(np.float64(state) / np.float64(frequency))
        states[turn] = state + quotient * ((1 << PRECISION) - frequency) + first_slot
    return position


@inlined
def _put_words(words: np.ndarray, position: int, lanes: np.ndarray, before_shift: int, before_token: int) -> int:
    """Those of the lanes whose bits are set, in the stream's order."""
    waiting = before_shift | before_token
    while waiting:
        lane = 63 - leading_zeros(waiting)
        waiting ^= 1 << lane
        words[unsigned(position - 1)] = lanes[unsigned(SHIFT_WORDS + lane)]
        position -= before_shift >> lane & 1
        words[unsigned(position - 1)] = lanes[unsigned(TOKEN_WORDS + lane)]
        position -= before_token >> lane & 1
    return position


@inlined
def _write_vector(
    bounds: np.ndarray,
    codes: np.ndarray,
    indices: np.ndarray,
    words: np.ndarray,
    states: np.ndarray,
    lanes: np.ndarray,
    start: int,
    position: int,
) -> int:
    """LANES indices at once. Returns the new position, or 0 if one of them is a rare case and none was written."""
    code = load(codes, start)
    if any_less(MAX_VECTOR_CODE, code):
        return 0
    shift = code >> SHIFT_BITS
    half = (1 << shift) >> 1
    index = to_integers(clamp(load(indices, start), -MAX_VECTOR_INDEX, MAX_VECTOR_INDEX))
    high = (index + at_least(half - 1, 0)) >> shift
    token = where_less(0, high, 2 * high - 1, 0 - 2 * high)
    if any_less(PLAIN_TOKENS - 1, token):
        return 0
    store(lanes, BOUNDS, (code & (SHIFT_UNIT - 1)) + token)
    for lane in range(LANES):
        lanes[BOUNDS + lane] = load_pair(bounds, int64(lanes[BOUNDS + lane]))
    first_slot, frequency = slots_of(load(lanes, BOUNDS))
    if any_less(frequency, 1):
        return 0
    turn = start & (len(states) - 1)
    state = load(states, turn)
    before_shift = 0
    if any_less(0, shift):
        highest = ((LOWEST_STATE << WORD_BITS) >> to_longs(shift)) - 1
        before_shift = flags_less(highest, state)
        store(lanes, SHIFT_WORDS, to_integers(state))
        state = where_less(highest, state, state >> WORD_BITS, state)
        state = (state << to_longs(shift)) + to_longs((high << shift) + half - index)
    highest = to_longs(frequency) * LOWEST_STATE - 1
    before_token = flags_less(highest, state)
    store(lanes, TOKEN_WORDS, to_integers(state))
    state = where_less(highest, state, state >> WORD_BITS, state)
    quotient = to_longs(to_integers(to_doubles(state) / to_doubles(frequency)) & (LOWEST_STATE - 1))
    store(states, turn, state + quotient * to_longs((1 << PRECISION) - frequency) + to_longs(first_slot))
    return _put_words(words, position, lanes, before_shift, before_token)


@kernel
def _write_all(
    bounds: np.ndarray, codes: np.ndarray, indices: np.ndarray, words: np.ndarray, states: np.ndarray, lanes: np.ndarray
) -> int:
    """Fills `words` from their end. Returns where they start."""
    position = len(words)
    for start in range((len(codes) - 1) // LANES * LANES, -1, -LANES):
        is_whole = len(states) >= LANES and start + LANES <= len(codes)
        moved = _write_vector(bounds, codes, indices, words, states, lanes, start, position) if is_whole else 0
        position = moved or _write_singly(bounds, codes, indices, words, states, start, position)
    return position


def write_stream(codes: np.ndarray, indices: np.ndarray, state_count: int | None = None) -> bytes:
    """From int32 codes and float64 indices."""
    if state_count is None:
        state_count = STATE_COUNTS[bisect(NONZERO_INDICES, np.count_nonzero(indices[::SURVEY_STEP]) * SURVEY_STEP)]
    words = scratch("words", len(codes) * MAX_WORDS_PER_INDEX + 2, "<u2")
    states = np.full(state_count, LOWEST_STATE)
    position = _write_all(token_bounds(), codes, indices, words, states, scratch("writing lanes", LANES_END, np.int32))
    stated = b"" if state_count == USUAL_STATES else bytes([state_count])
    packed_states = (state.to_bytes(STATE_BYTES, "little") for state in states.tolist())
    return b"".join([stated, *packed_states, words[position:].tobytes()])

"""Reads correction indices. Spec: 8, Corrections."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from nfcodec.errors import FormatError
from nfcodec.format.entropy.rans import (
    LENGTH_BITS,
    LOWEST_STATE,
    MAX_VECTOR_CODE,
    MAX_WORDS_PER_INDEX,
    NO_CODE,
    PLAIN_TOKENS,
    SHIFT_BITS,
    SHIFT_UNIT,
    STATE_BYTES,
    STATED_STATES,
    USUAL_STATES,
    WORD_BITS,
    WORD_MASK,
    states_its_count,
)
from nfcodec.format.entropy.tables import (
    CLASS_BITS,
    CLASS_START,
    ESCAPE,
    PRECISION,
    SLOT_BIAS,
    SLOT_MASK,
    TOKENS,
    slots_of,
    token_bounds,
)
from nfcodec.jit.decorators import inlined, int64, subroutine, unsigned
from nfcodec.jit.lanes import (
    Lanes,
    any_less,
    flags_less,
    load,
    store,
    to_doubles,
    to_integers,
    to_longs,
    where_less,
)
from nfcodec.jit.scratch import scratch
from nfcodec.jit.searching import SEARCHED_VALUES, count_below, count_bits, expand_load, load_pair
from nfcodec.jit.subroutines import keep_own_frame
from nfcodec.jit.vectors import LANES

PLAIN_INDICES = np.array([(token + 1) // 2 * (1 if token % 2 else -1) for token in range(TOKENS)], np.float64)
QUIET_BITS = 0.6  # For each cell. Below it, nearly every index is 0, and testing for that beats searching.
VECTOR_STATES = STATED_STATES[-1]
# The parts of Stream.lanes.
TABLES, SLOTS, FOUND_TOKENS, BOUNDS, TOKEN_WORDS, SHIFT_WORDS, LANES_END = range(0, 7 * VECTOR_STATES, VECTOR_STATES)


class Stream(NamedTuple):
    bounds: np.ndarray  # The tables.
    words: np.ndarray
    position: np.ndarray  # Its one entry is the next word's.
    # A queue: each index takes the first state, and adds its new one to the end. Each row starts at the front.
    states: np.ndarray
    state_count: int
    is_quiet: bool
    lanes: np.ndarray  # int32 room, through which single values enter a vector.


@inlined
def _refill(state: int, words: np.ndarray, position: int) -> tuple[int, int]:
    refilled = (state << WORD_BITS) | words[unsigned(position)]
    is_low = state < LOWEST_STATE
    return refilled if is_low else state, position + is_low


@inlined
def _read_raw(state: int, words: np.ndarray, position: int, count: int) -> tuple[int, int, int]:
    value = 0
    while count > 0:
        step_bits = min(count, WORD_BITS)
        value = (value << step_bits) | (state & ((1 << step_bits) - 1))
        state, position = _refill(state >> step_bits, words, position)
        count -= step_bits
    return value, state, position


@inlined
def _take_token(bounds: np.ndarray, at: int, state: int, words: np.ndarray, position: int) -> tuple[int, int]:
    start, frequency = slots_of(int64(load_pair(bounds, at)))
    return _refill(frequency * (state >> PRECISION) + (state & SLOT_MASK) - start, words, position)


@inlined
def _find_token(bounds: np.ndarray, table_at: int, biased_slot: int) -> int:
    token = count_below(bounds, table_at, biased_slot)
    if token == SEARCHED_VALUES - 1:
        token += count_below(bounds, table_at + SEARCHED_VALUES, biased_slot)
    return int64(token)


@inlined
def _read_any(bounds: np.ndarray, code: int, state: int, words: np.ndarray, position: int) -> tuple[int, int, int]:
    """Returns the index, the new state and the new position."""
    table_at = code % SHIFT_UNIT
    token = _find_token(bounds, table_at, state - SLOT_BIAS)
    state, position = _take_token(bounds, table_at + token, state, words, position)
    size = (token + 1) >> 1
    positive = token & 1
    if token >= PLAIN_TOKENS:
        if token == ESCAPE:
            length, state, position = _read_raw(state, words, position, int64(LENGTH_BITS))
            folded, state, position = _read_raw(state, words, position, length)
            size = folded >> 1
            positive = folded & 1
        else:
            extra, state, position = _read_raw(state, words, position, CLASS_BITS[size])
            size = CLASS_START[size] + extra
    shift = code // SHIFT_UNIT
    low_bits, state, position = _read_raw(state, words, position, shift)
    return ((size * (2 * positive - 1)) << shift) + ((1 << shift) >> 1) - low_bits, state, position


@inlined
def _read_singly(
    stream: Stream, codes: np.ndarray, indices: np.ndarray, cells: tuple[int, int], turn: int, is_quiet: bool
) -> int:
    """For a range of cells. `turn` is the front of the queue, and its new place is returned."""
    bounds = stream.bounds
    words = stream.words
    position = stream.position[0]
    for cell in range(unsigned(cells[0]), unsigned(cells[1])):
        code = int64(codes[cell])
        state = stream.states[unsigned(turn)]
        is_plain = unsigned(code) < unsigned(SHIFT_UNIT)
        slot = state & SLOT_MASK
        if is_quiet and is_plain and slot - SLOT_BIAS <= bounds[unsigned(code + 1)]:
            state = (bounds[unsigned(code + 1)] + SLOT_BIAS + 1) * (state >> PRECISION) + slot
            if state < LOWEST_STATE:  # Seldom, so here a branch is the faster.
                state, position = _refill(state, words, position)
            indices[cell] = 0
        elif is_plain and count_below(bounds, code, slot - SLOT_BIAS) < SEARCHED_VALUES - 1:
            # numba would type an assignment in the condition wrongly, and LLVM counts only once.
            token = count_below(bounds, code, slot - SLOT_BIAS)
            state, position = _take_token(bounds, code + token, state, words, position)
            indices[cell] = PLAIN_INDICES[unsigned(token)]
        elif code != NO_CODE:
            indices[cell], state, position = _read_any(bounds, code, state, words, position)
        else:
            continue
        stream.states[unsigned(turn + stream.state_count)] = state
        turn += 1
    stream.position[0] = position
    return turn


@inlined
def _refilled(state: Lanes, lowest: Lanes, words: Lanes) -> Lanes:
    return where_less(state, lowest, (state << WORD_BITS) + to_longs(words & WORD_MASK), state)


@inlined
def _refill_and_shift(stream: Stream, state: Lanes, shift: Lanes) -> tuple[Lanes, Lanes]:
    """The new states and their raw low bits. Each lane takes up to two words, in the stream's order."""
    # A word fills only the low bits of a state, so it has no say in whether another must follow.
    grown = where_less(state, LOWEST_STATE, state << WORD_BITS, state)
    lowest_shifted = to_longs(where_less(0, shift, LOWEST_STATE, 0))
    after_token = flags_less(state, LOWEST_STATE)
    after_shift = flags_less(grown >> to_longs(shift), lowest_shifted)
    position = stream.position[0]
    waiting = after_token | after_shift
    while waiting:
        lane = trailing_zeros(waiting)
        waiting &= waiting - 1
        stream.lanes[unsigned(TOKEN_WORDS + lane)] = stream.words[unsigned(position)]
        position += after_token >> lane & 1
        stream.lanes[unsigned(SHIFT_WORDS + lane)] = stream.words[unsigned(position)]
        position += after_shift >> lane & 1
    stream.position[0] = position
    state = _refilled(state, LOWEST_STATE, load(stream.lanes, TOKEN_WORDS))
    low_bits = to_integers(state) & ((1 << shift) - 1)
    return _refilled(state >> to_longs(shift), lowest_shifted, load(stream.lanes, SHIFT_WORDS)), low_bits


@inlined
def _find_tokens(stream: Stream, codes: np.ndarray, start: int, turn: int) -> bool:
    """One for each of VECTOR_STATES states. It returns False, and finds none, if a code is a rare case."""
    lanes = stream.lanes
    for at in range(0, VECTOR_STATES, LANES):
        code = load(codes, start + at)
        if any_less(code, 0) or any_less(MAX_VECTOR_CODE, code):
            return False
        store(lanes, TABLES + at, code & (SHIFT_UNIT - 1))
        store(lanes, SLOTS + at, to_integers(load(stream.states, turn + at)) - SLOT_BIAS)
    for lane in range(VECTOR_STATES):
        table_at = int64(lanes[TABLES + lane])
        token = _find_token(stream.bounds, table_at, lanes[SLOTS + lane])
        lanes[FOUND_TOKENS + lane] = token
        lanes[BOUNDS + lane] = load_pair(stream.bounds, table_at + token)
    return True


@inlined
def _read_vector(stream: Stream, codes: np.ndarray, indices: np.ndarray, start: int, turn: int) -> bool:
    """Read LANES indices whose tokens are found. It reads none, and returns False, if one of them is a rare case."""
    first_lane = start & (VECTOR_STATES - 1)
    token = load(stream.lanes, FOUND_TOKENS + first_lane)
    if any_less(PLAIN_TOKENS - 1, token):
        return False
    first_slot, frequency = slots_of(load(stream.lanes, BOUNDS + first_lane))
    state = load(stream.states, turn)
    slot = to_integers(state)
    state = to_longs(frequency) * (state >> PRECISION & (LOWEST_STATE - 1)) + to_longs((slot - first_slot) & SLOT_MASK)
    index = where_less(0, token & 1, (token + 1) >> 1, 0 - (token >> 1))
    shift = load(codes, start) >> SHIFT_BITS
    if any_less(0, shift):
        state, low_bits = _refill_and_shift(stream, state, shift)
        index = (index << shift) + ((1 << shift) >> 1) - low_bits
    else:
        after_token = flags_less(state, LOWEST_STATE)
        state = _refilled(state, LOWEST_STATE, expand_load(stream.words, stream.position[0], after_token))
        stream.position[0] += count_bits(after_token)
    store(stream.states, turn + stream.state_count, state)
    store(indices, start, to_doubles(index))
    return True


@subroutine
def _read_quiet_row(stream: Stream, codes: np.ndarray, indices: np.ndarray, count: int) -> int:
    keep_own_frame()
    return _read_singly(stream, codes, indices, (int64(0), count), int64(0), np.bool_(True))


@subroutine
def _read_row(stream: Stream, codes: np.ndarray, indices: np.ndarray, count: int) -> int:
    keep_own_frame()
    turn = int64(0)
    found = False
    for start in range(0, count, LANES):
        if not start & (VECTOR_STATES - 1):
            found = (
                stream.state_count == VECTOR_STATES
                and start + VECTOR_STATES <= count
                and _find_tokens(stream, codes, start, turn)
            )
        if found and _read_vector(stream, codes, indices, start, turn):
            turn += LANES
        else:
            turn = _read_singly(stream, codes, indices, (start, min(start + LANES, count)), turn, np.bool_(False))
    return turn


@inlined
def read_indices(stream: Stream, codes: np.ndarray, indices: np.ndarray, count: int) -> None:
    """Those of one row, as float64."""
    # A damaged stream stops in the spare words after its end, and `check_end` reports it.
    stream.position[0] = min(stream.position[0], len(stream.words) - count * MAX_WORDS_PER_INDEX - 1)
    turn = (
        _read_quiet_row(stream, codes, indices, count) if stream.is_quiet else _read_row(stream, codes, indices, count)
    )
    for at in range(stream.state_count):
        stream.states[unsigned(at)] = stream.states[unsigned(turn + at)]


class OpenStream:
    """A stream that is being read, for planes of this shape."""

    def __init__(self, data: bytes, shape: tuple[int, int]) -> None:
        first = int(states_its_count(data))
        count = data[0] if first else USUAL_STATES
        if first and count not in STATED_STATES:
            raise FormatError(f"its corrections have {count} states")
        words_at = first + count * STATE_BYTES
        if len(data) < words_at:
            raise FormatError("its corrections are cut short")
        states = np.empty(count + shape[1], np.int64)
        states[:count] = [
            int.from_bytes(data[at : at + STATE_BYTES], "little") for at in range(first, words_at, STATE_BYTES)
        ]
        self._word_count = (len(data) - words_at) // 2
        # With room for a whole row past the end, reading needs no test for each word.
        words = np.zeros(self._word_count + shape[1] * MAX_WORDS_PER_INDEX + 2, np.uint16)
        words[: self._word_count] = np.frombuffer(data, "<u2", offset=words_at)
        is_quiet = count < VECTOR_STATES and 8 * len(data) < QUIET_BITS * shape[0] * shape[1]
        lanes = scratch("stream lanes", LANES_END, np.int32)
        self.stream = Stream(token_bounds(), words, np.zeros(1, np.int64), states, count, is_quiet, lanes)

    def check_end(self) -> None:
        stream = self.stream
        if stream.position[0] != self._word_count or set(stream.states[: stream.state_count].tolist()) != {
            LOWEST_STATE
        }:
            raise FormatError("its corrections do not end where they should")

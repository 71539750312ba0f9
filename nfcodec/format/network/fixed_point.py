"""The forward pass in 16-bit integers, which CPUs multiply at least twice as fast as floats.

Spec: 4, Fixed point.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from nfcodec.format.network.description import Network
from nfcodec.jit.decorators import inlined, int64, kernel, unsigned
from nfcodec.jit.integer_lanes import (
    MAX_SHORT,
    IntegerLanes,
    add_to_sums,
    float_bits,
    pairs_of,
    rectified_pairs,
    shift_sums,
    start_sums,
)
from nfcodec.jit.lanes import clamp, load, store, to_floats
from nfcodec.jit.vectors import LANES

FRACTION_BITS = 10
UNIT = 2.0**-FRACTION_BITS
MAX_INPUT = MAX_SHORT * UNIT
MAX_SHIFT = 15
# A sum with this has its last place at UNIT, and so holds the rounded number of units in its low bits.
ROUNDER = 1.5 * 2.0 ** (23 - FRACTION_BITS)
BLOCK = 12 if LANES == 32 else 6  # Hidden units that share one sweep over their inputs: what the registers hold.
LAST_OUTPUTS = 3
Sums = tuple[IntegerLanes, ...]


@inlined
def _limited(value: float) -> float:
    return min(max(float(np.float64(value)), -MAX_SHORT), MAX_SHORT)


@kernel
def _fill_table(matrix: np.ndarray, bias: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(matrix)):
        total = np.rint(abs(_limited(bias[row])) * 256)
        for weight in matrix[row]:
            total += np.rint(abs(_limited(weight)) * 256)
        # Each row gets the most digits with which its sum cannot overflow.
        shift = min(max(23 - (64 - leading_zeros(int64(total))), 0), MAX_SHIFT)
        table[row, 0] = np.rint(_limited(bias[row]) * (1 << shift) / UNIT) + (1 << shift >> 1)
        for column in range(matrix.shape[1]):
            whole = int64(_limited(np.rint(_limited(matrix[row, column]) * (1 << shift))))
            table[row, 1 + column // 2] |= (whole & 0xFFFF) << 16 * (column % 2)
        table[row, -1] = shift


def _in_integers(matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """For each row: its bias, its weights in pairs, and its shift. Rows of zeros fill the last BLOCK."""
    table = np.zeros((-(-len(bias) // BLOCK) * BLOCK, (matrix.shape[1] + 1) // 2 + 2), np.int32)
    _fill_table(np.ascontiguousarray(matrix), bias, table)
    return table


def pack_integer_weights(network: Network, heads: list[list[int]]) -> np.ndarray:
    """A row for each of `heads`, in the order in which `run_in_integers` reads it.

    A head lists LAST_OUTPUTS outputs, of which the first has a skip.
    """
    skip = _in_integers(network.skip, np.zeros(len(network.skip), np.float32))
    *hidden, last = map(_in_integers, network.matrices, network.biases)
    blocks = [table.reshape(-1, BLOCK, table.shape[1]).transpose(0, 2, 1).ravel() for table in hidden]
    return np.array([np.concatenate([skip[outputs[0]], *blocks, last[outputs].T.ravel()]) for outputs in heads])


@inlined
def _pack_inputs(units: np.ndarray, inputs: np.ndarray, pair: int, pairs: np.ndarray, clamped: bool) -> IntegerLanes:
    first = load(units, inputs[unsigned(2 * pair)])
    second = load(units, inputs[unsigned(2 * pair + 1)])
    if clamped:
        first = clamp(first, -MAX_INPUT, MAX_INPUT)
        second = clamp(second, -MAX_INPUT, MAX_INPUT)
    packed = pairs_of(float_bits(first + ROUNDER), float_bits(second + ROUNDER))
    store(pairs, pair * LANES, packed)
    return packed


@inlined
def _finish_sums(
    sums: Sums, weights: np.ndarray, weight_at: int, pairs: np.ndarray, pairs_at: int, pairs_end: int
) -> tuple[Sums, int]:
    """`sums` hold the biases at `weight_at`. Also returns where the weights end."""
    for at in range(pairs_at, pairs_end):
        weight_at += len(sums)
        sums = add_to_sums(weights, weight_at, sums, load(pairs, at * LANES))
    return shift_sums(weights, weight_at + len(sums), sums), weight_at + 2 * len(sums)


@inlined
def run_in_integers(
    weights: np.ndarray,
    weight_at: int,
    sizes: np.ndarray,
    inputs: np.ndarray,
    small_input_count: int,
    units: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """Returns where in `units` the outputs start. `pairs` is room for the layers.

    `inputs` says where in `units` each input with a weight is, and has an even length. The first `small_input_count` of
    them never reach MAX_INPUT.
    """
    pairs_at = int64(0)
    pairs_end = len(inputs) // 2
    skip = start_sums(weights, weight_at, 1)
    for at in range(small_input_count // 2):
        skip = add_to_sums(weights, weight_at + 1 + at, skip, _pack_inputs(units, inputs, at, pairs, False))
    for at in range(small_input_count // 2, pairs_end):
        skip = add_to_sums(weights, weight_at + 1 + at, skip, _pack_inputs(units, inputs, at, pairs, True))
    skip = shift_sums(weights, weight_at + 1 + pairs_end, skip)
    weight_at += pairs_end + 2
    for layer in range(1, len(sizes) - 1):
        layer_end = pairs_end + ((sizes[unsigned(layer)] + 1) >> 1)
        block_at = pairs_end
        while block_at < layer_end:
            biases = start_sums(weights, weight_at, BLOCK)
            sums, weight_at = _finish_sums(biases, weights, weight_at, pairs, pairs_at, pairs_end)
            for at in range(BLOCK // 2):
                store(pairs, (block_at + at) * LANES, rectified_pairs(sums[2 * at], sums[2 * at + 1]))
            block_at += BLOCK // 2
        pairs_at = pairs_end
        pairs_end = layer_end
    last_biases = start_sums(weights, weight_at, LAST_OUTPUTS)
    outputs, _ = _finish_sums(last_biases, weights, weight_at, pairs, pairs_at, pairs_end)
    outputs_at = sizes[0] * LANES
    store(units, outputs_at, (to_floats(outputs[0]) + to_floats(skip[0])) * UNIT)
    store(units, outputs_at + LANES, to_floats(outputs[1]) * UNIT)
    store(units, outputs_at + 2 * LANES, to_floats(outputs[2]) * UNIT)
    return outputs_at

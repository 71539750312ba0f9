"""The bit-exact forward pass, for LANES cells at a time. Every stored or reported value comes from it.

Spec: 4, Forward pass.
"""

from typing import NamedTuple, get_args

import numpy as np

from nfcodec.format.limits import Activation
from nfcodec.format.network.description import Network
from nfcodec.jit.decorators import inlined, kernel, subroutine
from nfcodec.jit.lanes import Lanes, at_least, clamp, load, load_one, nearest, repeated, store, where_less
from nfcodec.jit.scratch import aligned_zeros
from nfcodec.jit.vectors import LANES

RELU, GELU, TANH, SINE = range(4)
BLOCK = 4  # Outputs that share one sweep over the inputs.


class PackedNetworks(NamedTuple):
    """Networks of one shape, laid out in the order in which `run` reads them."""

    weights: np.ndarray
    stride: int  # From one network's weights to the next one's.
    sizes: np.ndarray
    skips: int
    activation: int


def _blocks(matrix: np.ndarray, bias: np.ndarray) -> np.ndarray:
    rows = np.zeros((-(-len(bias) // BLOCK) * BLOCK, 1 + matrix.shape[1]), np.float32)
    rows[: len(bias), 0] = bias
    rows[: len(bias), 1:] = matrix
    return rows.reshape(-1, BLOCK, rows.shape[1]).transpose(0, 2, 1).ravel()


def pack_for_kernels(*networks: Network) -> PackedNetworks:
    parts = [
        part for network in networks for part in (*map(_blocks, network.matrices, network.biases), network.skip.ravel())
    ]
    weights = np.concatenate(parts, dtype=np.float32)
    first = networks[0]
    activation = get_args(Activation).index(first.activation)
    return PackedNetworks(weights, len(weights) // len(networks), np.array(first.sizes), len(first.skip), activation)


def unit_count(networks: PackedNetworks) -> int:
    """Room for every layer's values. The caller puts input i of each cell at [i * LANES + lane]."""
    return (sum(networks.sizes.tolist()) + BLOCK) * LANES


@inlined
def sine_of_turns(turns: Lanes) -> Lanes:
    turns = turns - nearest(turns)
    turns = where_less(0.25, turns, 0.5 - turns, turns)
    turns = where_less(turns, -0.25, -0.5 - turns, turns)
    square = turns * turns
    return turns * ((((square * 39.536 - 76.5498) * square + 81.601) * square - 41.341656) * square + 6.283185)


@inlined
def _tanh(value: Lanes) -> Lanes:
    # exp(2 value), as the 32nd power of a short series.
    small = clamp(value, -9.0, 9.0) * 0.0625
    power = ((((small * (1 / 120) + 1 / 24) * small + 1 / 6) * small + 0.5) * small + 1.0) * small + 1.0
    for _ in range(5):
        power = power * power
    return (power - 1.0) / (power + 1.0)


@subroutine
def _activate(units: np.ndarray, start: int, stop: int, activation: int) -> None:
    for at in range(start, stop, LANES):
        value = load(units, at)
        if activation == SINE:
            value = sine_of_turns(value * 0.15915494)
        elif activation == TANH:
            value = _tanh(value)
        else:
            value = value * 0.5 * (_tanh(value * (value * value * 0.035677407 + 0.7978846)) + 1.0)
        store(units, at, value)


@subroutine
def run(networks: PackedNetworks, network: int, units: np.ndarray) -> int:
    """Evaluate one network of the program. Returns where in `units` its outputs start."""
    weights = networks.weights
    sizes = networks.sizes
    weight_at = network * networks.stride
    inputs_at = 0
    for layer in range(1, len(sizes)):
        outputs_at = inputs_at + sizes[layer - 1] * LANES
        outputs_end = outputs_at + sizes[layer] * LANES
        hidden = layer < len(sizes) - 1
        for block_at in range(outputs_at, outputs_end, BLOCK * LANES):
            first = load_one(weights, weight_at)
            second = load_one(weights, weight_at + 1)
            third = load_one(weights, weight_at + 2)
            fourth = load_one(weights, weight_at + 3)
            weight_at += BLOCK
            for unit in range(sizes[layer - 1]):
                value = load(units, inputs_at + unit * LANES)
                first += value * load_one(weights, weight_at)
                second += value * load_one(weights, weight_at + 1)
                third += value * load_one(weights, weight_at + 2)
                fourth += value * load_one(weights, weight_at + 3)
                weight_at += BLOCK
            if hidden and networks.activation == RELU:
                first = at_least(first, 0.0)
                second = at_least(second, 0.0)
                third = at_least(third, 0.0)
                fourth = at_least(fourth, 0.0)
            store(units, block_at, first)
            store(units, block_at + LANES, second)
            store(units, block_at + 2 * LANES, third)
            store(units, block_at + 3 * LANES, fourth)
        if hidden and networks.activation != RELU:
            _activate(units, outputs_at, outputs_end, networks.activation)
        inputs_at = outputs_at
    for output in range(networks.skips):
        total = repeated(0.0)
        for unit in range(sizes[0]):
            total += load(units, unit * LANES) * load_one(weights, weight_at)
            weight_at += 1
        store(units, inputs_at + output * LANES, load(units, inputs_at + output * LANES) + total)
    return inputs_at


@kernel
def _evaluate(
    networks: PackedNetworks, frequencies: np.ndarray, inputs: np.ndarray, units: np.ndarray, outputs: np.ndarray
) -> None:
    waves = len(frequencies)
    for start in range(0, inputs.shape[1], LANES):
        if waves == 0:
            for axis in range(len(inputs)):
                store(units, axis * LANES, load(inputs[axis], start))
        for wave in range(waves):
            turns = repeated(0.0)
            for axis in range(len(inputs)):
                turns += load(inputs[axis], start) * frequencies[wave, axis]
            store(units, wave * LANES, sine_of_turns(turns))
            store(units, (waves + wave) * LANES, sine_of_turns(turns + 0.25))
        outputs_at = run(networks, 0, units)
        for output in range(len(outputs)):
            store(outputs[output], start, load(units, outputs_at + output * LANES))


def evaluate(networks: PackedNetworks, inputs: np.ndarray, frequencies: np.ndarray | None = None) -> np.ndarray:
    """Outputs (outputs, cells) for inputs (inputs, cells), or for the sines and cosines of their products
    with `frequencies` (waves, inputs)."""
    count = inputs.shape[1]
    padded = np.zeros((len(inputs), -(-count // LANES) * LANES), np.float32)
    padded[:, :count] = inputs
    outputs = np.empty((networks.sizes[-1], padded.shape[1]), np.float32)
    if frequencies is None:
        frequencies = np.zeros((0, len(inputs)), np.float32)
    _evaluate(networks, frequencies, padded, aligned_zeros(unit_count(networks)), outputs)
    return outputs[:, :count]

"""The networks that multiscale training starts from. Files carry their own, so these can change freely."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from nfcodec.format.limits import Activation
from nfcodec.format.multiscale.heads import HEADS, OUTPUTS
from nfcodec.format.multiscale.walker import input_count
from nfcodec.format.network.description import Network

WEIGHTS_FILE = Path(__file__).with_name("starting_weights.npz")
# Hidden layers, from the smallest network to the largest.
SHAPES: tuple[tuple[int, ...], ...] = ((), (8,), (12, 12), (32, 32))


def key_of(hidden: tuple[int, ...], chained: bool) -> str:
    return "x".join(map(str, hidden or (0,))) + ("_chained" if chained else "")


@cache
def _shipped(file: Path, hidden: tuple[int, ...], chained: bool) -> Network:
    with np.load(file) as arrays:
        names = [f"{key_of(hidden, chained)}_{number}" for number in range(2 * len(hidden) + 3)]
        return Network.from_arrays("relu", [arrays[name] for name in names])


def untrained(hidden: tuple[int, ...], activation: Activation, chained: bool, rng: np.random.Generator) -> Network:
    sizes = [input_count(chained), *hidden, OUTPUTS]
    matrices = [rng.normal(0, inputs**-0.5, (outputs, inputs)) for inputs, outputs in pairwise(sizes)]
    biases = [*(np.zeros(width) for width in hidden), np.repeat([0.0, -1.0, 1.0], HEADS)]
    arrays = [*matrices[:-1], matrices[-1] * 0, *biases, np.zeros((HEADS, sizes[0]))]
    return Network.from_arrays(activation, [array.astype(np.float32) for array in arrays])


def starting_network(hidden: tuple[int, ...], chained: bool, activation: Activation = "relu", seed: int = 0) -> Network:
    """A shipped network where one has this shape, or else random layers beside the shipped linear predictor."""
    if hidden in SHAPES and (activation == "relu" or not hidden):
        network = _shipped(WEIGHTS_FILE, hidden, chained)
        return Network(activation, network.matrices, network.biases, network.skip)
    linear = starting_network((), chained)
    network = untrained(hidden, activation, chained, np.random.default_rng(seed))
    network.biases[-1][:HEADS] = linear.biases[0][:HEADS]
    network.skip[:] = linear.skip + linear.matrices[0][:HEADS]
    return network

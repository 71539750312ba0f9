"""What gathered samples would cost to code. Training runs this on tensors, and reports on arrays."""

from typing import Any

import numpy as np

from nfcodec.format.entropy.tables import (
    HIGHEST_TAIL_OCTAVE,
    LINEAR_TERM,
    LOWEST_OCTAVE,
    LOWEST_TAIL_OCTAVE,
    SQUARE_TERM,
)
from nfcodec.format.multiscale.buffers import SAMPLE_FIELDS, SAMPLE_HEAD
from nfcodec.format.multiscale.heads import HEADS
from nfcodec.format.network.description import Network
from nfcodec.format.network.forward import evaluate, pack_for_kernels

Array = Any


def head_outputs(network: Network, samples: np.ndarray) -> np.ndarray:
    """The three outputs of each sample's own head."""
    outputs = evaluate(pack_for_kernels(network), samples[:, :-SAMPLE_FIELDS].T).reshape(3, HEADS, -1)
    return np.asarray(outputs[:, samples[:, SAMPLE_HEAD - SAMPLE_FIELDS].astype(int), np.arange(len(samples))])


def distribution(xp: Any, fields: Array, mean: Array, spread: Array, tail: Array) -> tuple[Array, Array, Array]:
    """Each sample's error and spread, in bins, and its tail weight, from its head's three outputs."""
    _, _, roughness, octaves, target = fields
    error = abs(target - mean * roughness)
    spread = xp.exp2((octaves + spread).clip(LOWEST_OCTAVE, 60))
    return error, spread, xp.exp2(tail.clip(LOWEST_TAIL_OCTAVE, HIGHEST_TAIL_OCTAVE))


def nats(xp: Any, distance: Array, spread: Array, tail: Array, reach: Array) -> Array:
    """The cost of a bin whose centre is `distance` from the prediction, by the mean density within `reach`."""
    edges = xp.stack([distance - reach, distance + reach]) / spread
    sizes = abs(edges)
    inner, outer = xp.exp(-tail * xp.log1p((LINEAR_TERM + SQUARE_TERM * sizes) * sizes / tail))
    probability = xp.where(edges[0] < 0, 2 - inner, inner) - outer
    return -xp.log(probability.clip(0, None) / (4 * reach) + 1e-20)


def reach_for(spread: Array) -> Array:
    """Half a bin, or more where a bin is so much narrower than the spread that float32 would lose it."""
    return (spread / 64).clip(0.5, None)

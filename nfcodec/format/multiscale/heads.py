"""A multiscale network, cut into one small network for each kind of pass. Spec: 7, From outputs to a level."""

from typing import NamedTuple

import numpy as np

from nfcodec.format.multiscale.features import SMALL_INPUTS, bits_for
from nfcodec.format.network.description import Network
from nfcodec.format.network.fixed_point import LAST_OUTPUTS, pack_integer_weights, run_in_integers
from nfcodec.format.network.forward import RELU, PackedNetworks, pack_for_kernels, run
from nfcodec.jit.decorators import inlined
from nfcodec.jit.vectors import LANES

HEADS = 4  # Midpoints and centres, of the finest grid and of the others.
OUTPUTS = 3 * HEADS
ALL_INPUTS = -1


class Heads(NamedTuple):
    networks: PackedNetworks  # In fixed point, it has no weights.
    integer_weights: np.ndarray  # A row for each head, or none unless the arithmetic is fixed point.
    # In fixed point, an input with no weights cannot change a result, and so is neither computed nor read.
    input_places: np.ndarray  # Of the others among the units.
    used_inputs: int  # A bit for each of those.
    small_input_count: int  # How many of them are SMALL_INPUTS, which come first.


def pack_heads(network: Network, fixed_point: bool) -> Heads:
    """Each kind of pass needs only its own prediction, spread and tail."""
    heads = [[*range(head, OUTPUTS, HEADS)] for head in range(HEADS)]
    if not fixed_point:
        networks = pack_for_kernels(*map(network.with_outputs, heads))
        return Heads(networks, np.zeros((0, 0), np.int32), np.zeros(0, np.int64), ALL_INPUTS, 0)
    shape = PackedNetworks(np.zeros(0, np.float32), 0, np.array([*network.sizes[:-1], LAST_OUTPUTS]), 1, RELU)
    used = network.used_inputs
    places = np.array(used.tolist() + [0] * (len(used) % 2), np.int64) * LANES
    weights = pack_integer_weights(network.with_inputs(used), heads)
    return Heads(shape, weights, places, bits_for(used.tolist()), int(used.searchsorted(SMALL_INPUTS)))


@inlined
def run_head(heads: Heads, head: int, units: np.ndarray, pairs: np.ndarray) -> int:
    """Returns where in `units` the outputs start."""
    weights = heads.integer_weights
    if not len(weights):
        return run(heads.networks, head, units)
    return run_in_integers(
        weights,
        head * weights.shape[1],
        heads.networks.sizes,
        heads.input_places,
        heads.small_input_count,
        units,
        pairs,
    )

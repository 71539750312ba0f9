"""Which inputs a network gets weights for. Each one that it goes without makes decoding about 1% faster."""

import numpy as np

from nfcodec.encoder.training.cost import head_outputs
from nfcodec.format.multiscale.buffers import SAMPLE_FIELDS
from nfcodec.format.multiscale.features import BORDER, FAR_INPUTS, MIDDLE_INPUTS, PASS, ROW, SLOPE, SLOPE_INPUTS
from nfcodec.format.multiscale.walker import input_count
from nfcodec.format.network.description import Network

# On single planes, these change the size by about 0.3% in all.
MINOR_INPUTS = (*SLOPE_INPUTS, PASS, ROW, BORDER)
# The share of the size that a linear fit must save with the middle ring of neighbours, and with the far one.
MIN_MIDDLE_GAIN = 0.002
MIN_FAR_GAIN = 0.005
QUIET_SPREAD = 0.4  # In bins. Below it, a better prediction saves ever less.


def _inputs(chained: bool, shape_inputs: int) -> np.ndarray:
    left_out = [*range(shape_inputs, SLOPE), *(() if chained else MINOR_INPUTS)]
    return np.setdiff1d(range(input_count(chained)), left_out)


def usual_inputs(chained: bool) -> np.ndarray:
    """For a network that is not tuned."""
    return _inputs(chained, FAR_INPUTS.start)


def _products(columns: np.ndarray) -> np.ndarray:
    """Of each column with each, made positive definite. Unlike BLAS, einsum does not depend on the thread count."""
    products = np.einsum("ij,ik->jk", columns, columns)
    return np.asarray(products + np.diag(products.diagonal() * 1e-9 + 1e-20))


def without_other_inputs(network: Network, inputs: np.ndarray, samples: np.ndarray) -> Network:
    """The network with only these inputs. A linear fit to them stands in for the others."""
    every = np.nan_to_num(samples[:, :-SAMPLE_FIELDS].astype(np.float64))
    means = every.mean(axis=0)
    products = _products(every - means) + np.eye(len(means))
    fit = np.linalg.solve(products[np.ix_(inputs, inputs)], products[inputs]).T
    fit[inputs] = np.eye(len(inputs))
    offsets = means - fit @ means[inputs]
    first, *others = network.matrices
    biases = [network.biases[0] + first @ offsets, *network.biases[1:]]
    biases[-1] = biases[-1] + np.pad(network.skip @ offsets, (0, len(biases[-1]) - len(network.skip)))
    arrays = [first @ fit, *others, *biases, network.skip @ fit]
    return Network.from_arrays(network.activation, [array.astype(np.float32) for array in arrays])


def _gains(network: Network, samples: np.ndarray) -> np.ndarray:
    """The bits for each cell that each shape input in turn saves, in a linear fit to the network's errors."""
    weight, head, roughness, octaves, target = samples[:, -SAMPLE_FIELDS:].T.astype(np.float64)
    mean, spread_octaves, _ = head_outputs(network, samples)
    spread = np.exp2((octaves + spread_octaves).clip(-9, 60))
    scale = np.hypot(spread, QUIET_SPREAD / 2)
    errors = (target - mean * roughness) / scale
    weight = weight * np.minimum(spread / QUIET_SPREAD, 1) ** 2 / weight.sum()
    terms = np.column_stack([samples[:, :SLOPE] * (roughness / scale)[:, None], errors])
    # Outliers must not decide the fit.
    terms *= np.sqrt(weight / (1 + errors**2 / 8))[:, None]
    gains = np.zeros(SLOPE)
    for number in np.unique(head):
        rows = np.nan_to_num(terms[head == number])
        # The squares of the factor's last row are what each term in turn explains, and then what is left.
        explained = np.linalg.cholesky(_products(rows))[-1] ** 2
        left = np.cumsum(explained[::-1])[::-1]
        by_chance = 1 / len(rows)
        gains += (np.log(left[:-1] / left[1:]) - by_chance) / np.log(4) * weight[head == number].sum()
    return gains


def choose_inputs(network: Network, chained: bool, samples: np.ndarray, bits: float) -> np.ndarray:
    """For a raster that takes `bits` a cell. The outer neighbours pay only on smooth ground."""
    fewest = _inputs(chained, MIDDLE_INPUTS.start)
    gains = _gains(without_other_inputs(network, fewest, samples).among_inputs(fewest, network.sizes[0]), samples)
    if gains[FAR_INPUTS].sum() > MIN_FAR_GAIN * bits:
        return _inputs(chained, SLOPE)
    return usual_inputs(chained) if gains[MIDDLE_INPUTS].sum() > MIN_MIDDLE_GAIN * bits else fewest

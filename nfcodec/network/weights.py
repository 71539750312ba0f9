"""Weights as a file holds them: rounded to float32, float16 or int8, and entropy-coded.

int8 applies to the layers' matrices, with a scale for each row. Biases and the skip are then float16.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nfcodec.container.frames import pack_values, unpack_values
from nfcodec.container.header import Activation, WeightFormat
from nfcodec.container.wire import Cursor, block
from nfcodec.entropy.integers import pack_integers, unpack_integers
from nfcodec.errors import FormatError
from nfcodec.network.description import Network

INT8_LIMIT = 127
# Four scales an octave, each with a product with an int8 that is exact in float32.
SCALES = np.ldexp(4.0 + np.arange(160) % 4, np.arange(160) // 4 - 32).astype(np.float32)
SMALLEST_WEIGHT = 2.0**-40
LARGEST_WEIGHT = 65504.0


@dataclass(frozen=True)
class StoredNetwork:
    network: Network  # Already rounded.
    format: WeightFormat
    scales: tuple[np.ndarray, ...] = ()  # For int8, each row's position in SCALES.


def float_type(weights: WeightFormat) -> type[np.floating]:
    return np.float32 if weights == "float32" else np.float16


def round_floats(values: np.ndarray, weights: WeightFormat) -> np.ndarray:
    bounded = np.where(np.abs(values) >= SMALLEST_WEIGHT, values.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT), 0)
    return bounded.astype(float_type(weights)).astype(np.float32)


def round_to_int8(
    matrix: np.ndarray, coarseness: float = 0.0, covariance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rounded matrix, and its rows' scales.

    Steps are at least `coarseness` times their row's RMS: coarser weights take fewer bits. Given the
    inputs' covariance, each column's rounding error is made up for in the columns still to be rounded
    (GPTQ, Frantar et al. 2022).
    """
    wanted = np.maximum(np.abs(matrix).max(axis=1) / INT8_LIMIT, coarseness * np.sqrt(np.mean(matrix**2, axis=1)))
    scales = np.searchsorted(SCALES[:-1], wanted)
    steps, rounded = SCALES[scales], matrix.astype(np.float64)

    def nearest(values: np.ndarray) -> np.ndarray:
        return np.rint(values / steps).clip(-INT8_LIMIT, INT8_LIMIT) * steps

    if covariance is not None:
        damped = covariance + np.eye(len(covariance)) * (np.trace(covariance) / len(covariance) * 1e-4 + 1e-12)
        for column, shares in enumerate(np.linalg.cholesky(np.linalg.inv(damped)).T):
            rounded -= np.outer(rounded[:, column] - nearest(rounded[:, column]), shares / shares[column])
    return nearest(rounded.T).T.astype(np.float32, order="C"), scales


def round_network(network: Network, weights: WeightFormat, coarseness: float = 0.0) -> StoredNetwork:
    """Plain rounding, with no tuning."""
    arrays = [round_floats(array, weights) for array in network.arrays]
    scales: tuple[np.ndarray, ...] = ()
    if weights == "int8":
        matrices, scales = zip(*(round_to_int8(matrix, coarseness) for matrix in network.matrices), strict=True)
        arrays[: len(matrices)] = matrices
    return StoredNetwork(Network.from_arrays(network.activation, arrays), weights, scales)


def _integer_groups(sizes: list[int]) -> np.ndarray:
    """The scales of all rows come first, then each matrix."""
    counts = [sum(sizes[1:]), *(inputs * outputs for inputs, outputs in pairwise(sizes))]
    return np.repeat(np.arange(len(counts)), counts)


def pack_network(stored: StoredNetwork) -> bytes:
    network, integers = stored.network, b""
    if stored.format == "int8":
        steps = np.diff(np.concatenate(stored.scales), prepend=0)
        pairs = zip(network.matrices, stored.scales, strict=True)
        cells = [np.rint(matrix / SCALES[scales, None]).ravel() for matrix, scales in pairs]
        integers = pack_integers(np.concatenate([steps, *cells]), _integer_groups(network.sizes))
    floats = np.concatenate([array.ravel() for array in network.arrays[len(stored.scales) :]])
    return block(pack_values(floats.astype(float_type(stored.format)), level=19)) + integers


def _split(values: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    parts = np.split(values, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def unpack_network(data: bytes, activation: Activation, weights: WeightFormat, sizes: list[int], skips: int) -> Network:
    cursor, layers = Cursor(data), len(sizes) - 1
    shapes: list[tuple[int, ...]] = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
    shapes += [*((outputs,) for outputs in sizes[1:]), (skips, sizes[0])]
    float_shapes = shapes[layers:] if weights == "int8" else shapes
    floats = unpack_values(cursor.block(), float_type(weights), sum(int(np.prod(s)) for s in float_shapes))
    if not np.isfinite(floats).all():
        raise FormatError("a weight is not finite")
    arrays = _split(floats.astype(np.float32), float_shapes)
    if weights == "int8":
        steps, cells = np.split(unpack_integers(cursor.rest(), _integer_groups(sizes)), [sum(sizes[1:])])
        scales = np.cumsum(steps)
        if scales.min() < 0 or scales.max() >= len(SCALES) or np.abs(cells).max() > INT8_LIMIT:
            raise FormatError("an int8 weight or its scale is out of range")
        rows = _split(SCALES[scales], [(outputs, 1) for outputs in sizes[1:]])
        matrices = _split(cells.astype(np.float32), shapes[:layers])
        arrays = [matrix * scale for matrix, scale in zip(matrices, rows, strict=True)] + arrays
    if cursor.remaining:
        raise FormatError("bytes follow a network's weights")
    return Network.from_arrays(activation, arrays)

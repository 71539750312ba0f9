"""Weights as a file holds them: rounded to float32, float16 or int8, and entropy-coded.

int8 applies to the layers' matrices, with a scale for each row. Biases and the skip are then float16.

Spec: 4, Stored weights.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.integers import pack_integers, unpack_integers
from nfcodec.format.frames import pack_values, unpack_values
from nfcodec.format.header import Architecture
from nfcodec.format.limits import WeightFormat
from nfcodec.format.network.description import Network
from nfcodec.format.wire import Cursor, block

INT8_LIMIT = 127
# Four scales an octave, each with a product with an int8 that is exact in float32.
SCALES = np.ldexp(4.0 + np.arange(160) % 4, np.arange(160) // 4 - 32).astype(np.float32)


@dataclass(frozen=True)
class StoredNetwork:
    network: Network  # Already rounded.
    format: WeightFormat
    scales: tuple[np.ndarray, ...] = ()  # For int8, each row's position in SCALES.
    fixed_point: bool = False

    @property
    def architecture(self) -> Architecture:
        return Architecture(self.network.activation, self.format, self.network.sizes, self.fixed_point)


def float_type(weights: WeightFormat) -> type[np.floating]:
    return np.float32 if weights == "float32" else np.float16


def _integer_groups(sizes: list[int]) -> np.ndarray:
    """The scales of all rows come first, then each matrix."""
    counts = [sum(sizes[1:]), *(inputs * outputs for inputs, outputs in pairwise(sizes))]
    return np.repeat(np.arange(len(counts)), counts)


def pack_network(stored: StoredNetwork) -> bytes:
    network = stored.network
    integers = b""
    if stored.format == "int8":
        steps = np.diff(np.concatenate(stored.scales), prepend=0)
        pairs = zip(network.matrices, stored.scales, strict=True)
        cells = [np.rint(matrix / SCALES[scales, None]).ravel() for matrix, scales in pairs]
        integers = pack_integers(np.concatenate([steps, *cells]), _integer_groups(network.sizes))
    floats = np.concatenate([array.ravel() for array in network.arrays[len(stored.scales) :]])
    return block(pack_values(floats.astype(float_type(stored.format)), level=19)) + integers


def _split(values: np.ndarray, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    ends = accumulate(map(math.prod, shapes))
    return [values[end - math.prod(shape) : end].reshape(shape) for end, shape in zip(ends, shapes, strict=True)]


def unpack_network(data: bytes, architecture: Architecture, skips: int) -> Network:
    sizes = architecture.sizes
    weights = architecture.weights
    cursor = Cursor(data)
    layers = len(sizes) - 1
    shapes: list[tuple[int, ...]] = [(outputs, inputs) for inputs, outputs in pairwise(sizes)]
    shapes += [*((outputs,) for outputs in sizes[1:]), (skips, sizes[0])]
    float_shapes = shapes[layers:] if weights == "int8" else shapes
    floats = unpack_values(cursor.block(), float_type(weights), sum(map(math.prod, float_shapes)))
    if not np.isfinite(floats).all():
        raise FormatError("a weight is not finite")
    arrays = _split(floats.astype(np.float32), float_shapes)
    if weights == "int8":
        integers = unpack_integers(cursor.rest(), _integer_groups(sizes))
        scales = integers[: sum(sizes[1:])].cumsum()
        cells = integers[len(scales) :]
        if scales.min() < 0 or scales.max() >= len(SCALES) or np.abs(cells).max() > INT8_LIMIT:
            raise FormatError("an int8 weight or its scale is out of range")
        rows = _split(SCALES[scales], [(outputs, 1) for outputs in sizes[1:]])
        matrices = _split(cells.astype(np.float32), shapes[:layers])
        arrays = [matrix * scale for matrix, scale in zip(matrices, rows, strict=True)] + arrays
    if cursor.remaining:
        raise FormatError("bytes follow a network's weights")
    return Network.from_arrays(architecture.activation, arrays)

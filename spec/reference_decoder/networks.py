"""Section 4: stored weights and the forward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from .adaptive import IntegerStream
from .conventions import Reader, clamp, maximum, require, unpack_values
from .header import Architecture

Shape = tuple[int, ...]


@dataclass
class Network:
    weights: list[np.ndarray]
    biases: list[np.ndarray]
    skip: np.ndarray
    activation: Callable[[np.ndarray], np.ndarray]
    fixed_point: bool

    def forward_in_fixed_point(self, inputs: np.ndarray) -> np.ndarray:
        x = values = np.rint(clamp(inputs * 1024, -32767, 32767)).astype(np.int64)
        for layer, (matrix, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = fixed_point_sums(bias, matrix, values)
            if layer < len(self.weights) - 1:
                values = clamp(values, 0, 32767)
        results = values.astype(np.float32)
        results[: len(self.skip)] += fixed_point_sums(np.zeros(len(self.skip)), self.skip, x).astype(np.float32)
        return results * (1 / 1024)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """From inputs x cells to outputs x cells."""
        if self.fixed_point:
            return self.forward_in_fixed_point(inputs)
        values = inputs
        for layer, (matrix, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = weighted_sums(bias, matrix, values)
            if layer < len(self.weights) - 1:
                values = self.activation(values)
        skip_rows = len(self.skip)
        values[:skip_rows] += weighted_sums(np.zeros(skip_rows, np.float32), self.skip, inputs)
        return values


def weighted_sums(start: np.ndarray, matrix: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """`start + matrix @ inputs`, one input at a time: a matrix product is free to reorder and fuse."""
    sums = start[:, None]
    for i in range(len(inputs)):
        sums = sums + inputs[i] * matrix[:, i, None]
    return sums


def fixed_point_sums(bias: np.ndarray, matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    b = clamp(bias.astype(np.float64), -32767, 32767)[:, None]
    w = clamp(matrix.astype(np.float64), -32767, 32767)
    totals = np.rint(abs(np.hstack([b, w])) * 256).sum(axis=1)
    s = clamp(np.array([[23 - int(total).bit_length()] for total in totals]), 0, 15)
    q = clamp(np.rint(w * 2**s), -32767, 32767).astype(np.int64)
    sums = np.rint(b * 2**s * 1024).astype(np.int64) + (2**s >> 1) + q @ x
    return ((sums + 2**31) % 2**32 - 2**31) >> s


def read_network(section: bytes, architecture: Architecture, skip_rows: int) -> Network:
    weight_shapes: list[Shape] = [(outputs, inputs) for inputs, outputs in pairwise(architecture.sizes)]
    bias_shapes: list[Shape] = [(outputs,) for outputs in architecture.sizes[1:]]
    skip_shape = (skip_rows, architecture.sizes[0])
    reader = Reader(section)
    if architecture.weights == "int8":
        *biases, skip = read_float_arrays(reader, "float16", [*bias_shapes, skip_shape])
        weights = read_int8_matrices(IntegerStream(reader.rest()), weight_shapes)
    else:
        *arrays, skip = read_float_arrays(reader, architecture.weights, [*weight_shapes, *bias_shapes, skip_shape])
        weights, biases = arrays[: len(weight_shapes)], arrays[len(weight_shapes) :]
        require(reader.at_end(), "bytes follow a network's weights")
    return Network(weights, biases, skip, ACTIVATIONS[architecture.activation], architecture.fixed_point)


def read_float_arrays(reader: Reader, dtype: str, shapes: list[Shape]) -> list[np.ndarray]:
    sizes = [prod(shape) for shape in shapes]
    values = unpack_values(reader.block(), dtype, sum(sizes)).astype(np.float32)
    require(np.isfinite(values).all(), "a weight is not finite")
    pieces = np.split(values, list(accumulate(sizes[:-1])))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


def read_int8_matrices(stream: IntegerStream, shapes: list[Shape]) -> list[np.ndarray]:
    row_count = sum(rows for rows, _ in shapes)
    scale_numbers = list(accumulate(stream.read(0) for _ in range(row_count)))
    require(all(0 <= k <= 159 for k in scale_numbers), "a scale number is out of range")
    scales = iter([(4 + k % 4) * 2.0 ** (k // 4 - 32) for k in scale_numbers])
    matrices = []
    for layer, (rows, columns) in enumerate(shapes):
        matrix = np.empty((rows, columns), np.float32)
        for row in range(rows):
            entries = np.array([stream.read(layer + 1) for _ in range(columns)])
            require((abs(entries) <= 127).all(), "an int8 weight is out of range")
            matrix[row] = entries * next(scales)
        matrices.append(matrix)
    return matrices


def turn(t: np.ndarray) -> np.ndarray:
    t = t - np.rint(t)
    t = np.where(t > 0.25, 0.5 - t, t)
    t = np.where(t < -0.25, -0.5 - t, t)
    q = t * t
    return t * ((((q * 39.536 - 76.5498) * q + 81.601) * q - 41.341656) * q + 6.283185)


def relu(v: np.ndarray) -> np.ndarray:
    return maximum(v, 0)


def sine(v: np.ndarray) -> np.ndarray:
    return turn(v * 0.15915494)


def tanh(v: np.ndarray) -> np.ndarray:
    s = clamp(v, -9, 9) * 0.0625
    p = ((((s * (1 / 120) + (1 / 24)) * s + (1 / 6)) * s + 0.5) * s + 1) * s + 1
    for _ in range(5):  # From e^(v / 16) to e^(2 v).
        p = p * p
    return (p - 1) / (p + 1)


def gelu(v: np.ndarray) -> np.ndarray:
    return v * 0.5 * (tanh(v * (v * v * 0.035677407 + 0.7978846)) + 1)


ACTIVATIONS = {"relu": relu, "sine": sine, "tanh": tanh, "gelu": gelu}

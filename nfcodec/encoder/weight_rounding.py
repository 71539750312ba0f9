"""Rounds trained weights to what a file can hold."""

from dataclasses import replace
from typing import get_args

import numpy as np

from nfcodec.format.limits import WeightFormat
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import INT8_LIMIT, SCALES, StoredNetwork, float_type

WEIGHT_FORMATS: tuple[WeightFormat, ...] = get_args(WeightFormat)
SMALLEST_WEIGHT = 2.0**-40  # Products of smaller ones could be subnormal, which is slow.
LARGEST_WEIGHT = 65504.0  # Of a float16.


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
    steps = SCALES[scales]
    rounded = matrix.astype(np.float64)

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


def with_fastest_arithmetic(stored: StoredNetwork) -> StoredNetwork:
    """For a multiscale network. Fixed point would round away the digits that float weights were chosen for."""
    return replace(stored, fixed_point=stored.format == "int8" and stored.network.activation == "relu")

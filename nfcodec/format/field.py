"""Evaluates a coordinate field at any position. Spec: 9, Coordinate fields."""

import numpy as np
from msgspec.structs import replace

from nfcodec.format.header import Field
from nfcodec.format.network.description import Network
from nfcodec.format.network.forward import evaluate, pack_for_kernels, sine_of_turns
from nfcodec.jit.decorators import kernel
from nfcodec.jit.lanes import load, store
from nfcodec.jit.vectors import LANES

SMALLEST_OUTPUT = 2.0**-60


@kernel
def _take_sines(turns: np.ndarray) -> None:
    for at in range(0, len(turns), LANES):
        store(turns, at, sine_of_turns(load(turns, at)))


def sines(turns: np.ndarray) -> np.ndarray:
    padded = np.zeros(-(-turns.size // LANES) * LANES, np.float32)
    padded[: turns.size] = turns.ravel()
    _take_sines(padded)
    return padded[: turns.size].reshape(turns.shape)


def coordinates(field: Field, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The network's coordinates (axes, positions). Positions are in cells from the raster's first corner,
    so a cell's centre ends in .5; `rows` and `columns` broadcast."""
    with np.errstate(all="ignore"):
        across = field.columns[0] + columns * field.columns[1]
        down = field.rows[0] + rows * field.rows[1]
        axes = [across, down]
        if field.coordinates == "xyz":
            radius = sines(down + 0.25)
            axes = [radius * sines(across + 0.25), radius * sines(across), sines(down)]
        stacked = np.array(np.broadcast_arrays(*axes)[: len(field.coordinates)], np.float32)
    return stacked.reshape(len(stacked), -1)


class FieldSurface:
    def __init__(self, field: Field, network: Network, frequencies: np.ndarray) -> None:
        self._field = field
        self._network = network
        self._program = pack_for_kernels(network)
        self._frequencies = np.array(frequencies, np.float32).reshape(-1, len(field.coordinates))

    def with_planes(self, planes: list[int]) -> "FieldSurface":
        """The surface of only these planes, in this order."""
        field = self._field
        offsets, scales = ([numbers[plane] for plane in planes] for numbers in (field.offsets, field.scales))
        chosen = replace(field, offsets=offsets, scales=scales)
        return FieldSurface(chosen, self._network.with_outputs(planes), self._frequencies)

    def values(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """float64 (planes, *positions), not yet clamped."""
        outputs = evaluate(self._program, coordinates(self._field, rows, columns), self._frequencies)
        with np.errstate(all="ignore"):
            # NaN and near-subnormal outputs differ between CPUs.
            outputs = np.where(np.abs(outputs) >= SMALLEST_OUTPUT, outputs.clip(-(2.0**60), 2.0**60), 0)
            values = outputs * np.array(self._field.scales)[:, None] + np.array(self._field.offsets)[:, None]
        return values.reshape(len(values), *np.broadcast_shapes(rows.shape, columns.shape))

    def cells(self, top: int, left: int, bottom: int, right: int) -> np.ndarray:
        return self.values(np.arange(top, bottom)[:, None] + 0.5, np.arange(left, right) + 0.5)

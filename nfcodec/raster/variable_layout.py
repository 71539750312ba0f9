"""Between a variable's own order of dimensions and the raster's: bands, rows and columns."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from nfcodec.format.tiling import Box
from nfcodec.format.variable import Variable

Slab = tuple[slice, ...]


def _slabs(start: int, stop: int, shape: Sequence[int]) -> Iterator[Slab]:
    """Few boxes that together hold a run of an array's flattened values, in order."""
    if not shape:
        yield ()
        return
    inner = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, inner)
        if whole := 0 if offset else (stop - start) // inner:
            yield slice(index, index + whole), *(slice(0, side) for side in shape[1:])
            start += whole * inner
        else:
            end = min(offset + stop - start, inner)
            yield from ((slice(index, index + 1), *rest) for rest in _slabs(offset, end, shape[1:]))
            start += end - offset


def slabs_of(variable: Variable, bands: range, box: Box) -> Iterator[tuple[Slab, int]]:
    """The parts of the variable that hold a box of some bands, each with its number of bands."""
    spans = [(box.top, box.bottom), (box.left, box.right)][2 - len(variable.axes) :]
    parts = {}
    for axis, (start, stop) in zip(variable.axes, spans, strict=True):
        side = variable.shape[axis]
        parts[axis] = slice(side - stop, side - start) if axis in variable.reversed else slice(start, stop)
    for steps in _slabs(bands.start, bands.stop, [variable.shape[axis] for axis in variable.step_axes]):
        parts |= dict(zip(variable.step_axes, steps, strict=True))
        yield tuple(parts[axis] for axis in sorted(parts)), math.prod(step.stop - step.start for step in steps)


def as_raster(variable: Variable, values: np.ndarray) -> np.ndarray:
    """A part of the variable, as (bands, rows, columns)."""
    sides = [1, 1, *(values.shape[axis] for axis in variable.axes)][-2:]
    flipped = np.flip(values, tuple(variable.reversed)) if variable.reversed else values
    return flipped.transpose(*variable.step_axes, *variable.axes).reshape(-1, *sides)


def as_variable(variable: Variable, cells: np.ndarray, shape: Sequence[int], flip: bool = True) -> np.ndarray:
    """The reverse of `as_raster`, for a part with this shape."""
    order = [*variable.step_axes, *variable.axes]
    values = cells.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())
    return np.flip(values, tuple(variable.reversed)) if flip and variable.reversed else values


def read_bands(variable: Variable, read: Callable[[Slab], np.ndarray], bands: range, box: Box) -> np.ndarray:
    parts = [as_raster(variable, read(slab)) for slab, _ in slabs_of(variable, bands, box)]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)

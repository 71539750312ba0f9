"""`prepare`: compiles every kernel, by using each on small rasters of every type."""

from pathlib import Path
from typing import Any, get_args

import numpy as np

from nfcodec.api.compression import encode
from nfcodec.encoder.multiscale.starting_weights import SHAPES, starting_network
from nfcodec.errors import NfzError
from nfcodec.format.field import sines
from nfcodec.format.limits import CellType
from nfcodec.format.network.forward import evaluate, pack_for_kernels
from nfcodec.jit.cache import folders, unsaved_kernels
from nfcodec.reader.reader import Reader
from nfcodec.runtime.progress import Progress, no_progress

SHAPE = (72, 600)  # Two tiles, with enough cells for a network to be worth its bytes.


def _rasters(dtype: np.dtype) -> list[np.ndarray]:
    """Noisy waves with a lake and a hole. As floats, they are there both on a lattice and off it."""
    rows, columns = np.indices(SHAPE)
    heights = 60 + 50 * np.sin(rows / 5) * np.cos(columns / 7) + 4 * np.random.default_rng(0).random(SHAPE)
    heights[:32, :64] = 0
    hole = (rows > 50) & (columns < 9)
    versions = [heights, heights.round()] if dtype.kind in "fc" else [heights]
    return [np.ma.MaskedArray(cells.astype(dtype), hole) for cells in versions]


def _use(cells: np.ndarray, **options: Any) -> None:
    with Reader(encode(cells, effort=0, threads=1, **options), threads=1) as reader:
        for factor in (8, 3, 0.9):
            reader.read(out_shape=[round(side / factor) for side in SHAPE])
        reader.interpolate([1], [1])


def _use_a_field() -> None:
    """Encoding one would need torch, so the starting weights stand in for its network."""
    network = starting_network(SHAPES[0], False)
    evaluate(pack_for_kernels(network), np.zeros((network.sizes[0], 1), np.float32))
    sines(np.zeros(1))


def prepare(*, progress: Progress = no_progress) -> Path:
    """Compile every kernel for every cell type and this CPU, and return the folder that holds them.

    That is NUMBA_CACHE_DIR if it is set, or else the installation, or else the user's cache. It may then be read-only.

    Args:
        progress: Called with a stage's name, the work done and the work in all.
    """
    dtypes = list(map(np.dtype, get_args(CellType)))
    for done, dtype in enumerate(dtypes):
        progress("compiling", done, len(dtypes))
        for cells in _rasters(dtype):
            _use(cells, overviews="yes")
            if dtype.kind != "b":
                _use(cells, max_error=2)
                _use(cells, rmse=4)
    rows, columns = np.indices(SHAPE)
    repeated = _rasters(np.dtype(np.float32))[0][rows, columns - (rows + columns) % 2 * (columns > 0)]
    _use(np.ma.stack([repeated, 2 * repeated]))
    _use_a_field()
    progress("compiling", len(dtypes), len(dtypes))
    if unsaved_kernels:
        raise NfzError(f"cannot write to {folders()[-1]}; set NUMBA_CACHE_DIR to a folder that can be written")
    return next((folder for folder in folders() if any(folder.glob("*.kernel"))), folders()[0])

"""Any rows crossed with any columns, from only the tiles that hold them."""

import itertools
from collections.abc import Sequence

import numpy as np

from nfcodec.reader.tiles import TileProvider
from nfcodec.runtime.threads import ordered_map

Index = slice | np.ndarray


def _compact(index: np.ndarray) -> Index:
    """A slice where one will do, since it copies far faster."""
    steps = np.diff(index)
    if (steps == 1).all():
        return slice(index[0], index[-1] + 1)
    return slice(index[0], index[-1] - 1 if index[-1] else None, -1) if (steps == -1).all() else index


def _by_tile(positions: np.ndarray, size: int, limit: int) -> list[tuple[int, Index, Index]]:
    """For each tile along an axis: its number, which positions are in it, and their cells within it."""
    inside = np.flatnonzero((positions >= 0) & (positions < limit))
    inside = inside[np.argsort(positions[inside] // size, kind="stable")]
    tiles, cells = np.divmod(positions[inside].astype(np.int64), size)
    starts = np.flatnonzero(np.diff(tiles, prepend=-1))
    runs = zip(tiles[starts].tolist(), np.split(inside, starts)[1:], np.split(cells, starts)[1:], strict=True)
    return [(tile, _compact(places), _compact(within)) for tile, places, within in runs]


def _crossed(rows: Index, columns: Index) -> tuple:
    return (
        np.ix_(rows, columns) if isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray) else (rows, columns)
    )


def crossings(tiles: TileProvider, rows: np.ndarray, columns: np.ndarray) -> list[tuple[int, tuple, tuple]]:
    """Each tile's number, the index into it, and the index into the result. Positions outside are left out."""
    tiling = tiles.tiling
    axes = (_by_tile(*axis) for axis in zip((rows, columns), tiling.shape, tiling.whole.shape, strict=True))
    return [
        (down[0] * tiling.across + across[0], _crossed(down[2], across[2]), _crossed(down[1], across[1]))
        for down, across in itertools.product(*axes)
    ]


def select(
    tiles: TileProvider,
    bands: Sequence[int],
    rows: np.ndarray,
    columns: np.ndarray,
    dtype: np.dtype,
    masked: bool,
    threads: int,
) -> np.ndarray:
    """(bands, rows, columns). If `masked`, invalid cells are NaN."""
    values = np.empty((len(bands), len(rows), len(columns)), dtype)

    def copy(job: tuple[tuple[int, tuple, tuple], list[int]]) -> None:
        (tile, source, target), positions = job
        for at in positions:
            found = tiles.cells(tile, bands[at], source)
            whole = not masked or (valid := found.valid()).all()
            values[at][target] = found.cells if whole else np.where(valid, found.cells, dtype.type(np.nan))

    found = crossings(tiles, rows, columns)
    with tiles.expecting(lambda: (tile for tile, _, _ in found), bands):
        list(ordered_map(copy, itertools.product(found, tiles.band_groups(bands)), threads))
    return values

"""The tiles of a mosaic of .nfz files."""

import math
import threading
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import cachetools
import numpy as np
from msgspec.structs import replace

from nfcodec.errors import OptionError
from nfcodec.format.header import Group, Header, Multiscale, Notes, Plane, united_range
from nfcodec.format.tiling import Box, Tiling
from nfcodec.io.byte_sources import Location
from nfcodec.io.folders import find_files, is_folder
from nfcodec.names import display_name, is_url
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.raster.mosaic import Canvas, MosaicLayout, Piece
from nfcodec.reader.axes import Axis
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import SCALE_TOLERANCE, FileTiles
from nfcodec.reader.render import render
from nfcodec.reader.tiles import TileProvider
from nfcodec.reader.variables import with_variable_tags
from nfcodec.runtime.forks import watch_forks
from nfcodec.runtime.threads import ordered_map

TILE_SIDE = 512
MAX_READY_FILES = 256  # Whose networks are unpacked.
REQUESTS_AT_ONCE = 16


def _merged_planes(headers: Sequence[Header], count: int, has_gaps: bool) -> list[Plane]:
    versions = [header.planes for header in headers]
    planes = []
    for number in range(headers[0].raster.data_planes):
        whole = united_range(planes[number] for planes in versions)
        planes.append(Plane(range=whole, holes=has_gaps or any(planes[number].holes for planes in versions)))
    return planes + [Plane()] * (count - len(planes))


def _merged_notes(headers: Sequence[Header]) -> Notes:
    lossy = [header.notes for header in headers if not header.notes.lossless]
    bounds = [notes.bound for notes in lossy]
    squares = sum(header.notes.rmse**2 * header.raster.cells for header in headers)
    return Notes(
        preset=headers[0].notes.preset,
        lossless=not lossy,
        bound=max(filter(None, bounds)) if bounds and all(bounds) else None,
        rmse=math.sqrt(squares / sum(header.raster.cells for header in headers)),
        max_error=max(header.notes.max_error for header in headers),
    )


def _bounded(index: slice | np.ndarray, size: int) -> tuple[int, int, slice | np.ndarray]:
    """The span that holds the indexed positions, and the index within that span."""
    if not isinstance(index, slice):
        return int(index.min()), int(index.max()) + 1, index - index.min()
    positions = range(size)[index]
    first, last = sorted((positions[0], positions[-1]))
    return first, last + 1, slice(None, None, positions.step)


class MosaicTiles(TileProvider):
    """Its tiles are only a way to divide reads; the cache holds those of the files. It holds no descriptor."""

    def __init__(self, locations: Sequence[Location], name: str, cache: PlaneCache) -> None:
        if not locations:
            raise OptionError("a mosaic needs at least one file")
        threads = REQUESTS_AT_ONCE if is_url(locations[0]) else 1
        self.files = list(ordered_map(partial(NfzFile, keep_open=False), locations, threads))
        self.name = name
        self._cache = cache
        self._factor = 1
        headers = [file.header for file in self.files]
        rasters = [with_variable_tags(file, file.header.raster) for file in self.files]
        self._layout = MosaicLayout([file.name for file in self.files], rasters)
        self.raster = self._layout.raster
        self.planes = _merged_planes(headers, self.raster.planes, self._layout.has_gaps)
        self.header = Header(
            self.raster, [Group([plane]) for plane in self.planes], Multiscale(), _merged_notes(headers)
        )
        # Where a band has a long chain, the files' tiles are small, and a read of all bands needs ours to be too.
        side = min(TILE_SIDE, max(headers[0].tile))
        self.tiling = Tiling(self.raster.height, self.raster.width, (side, side))
        # Without stored overviews, a coarse view would decode everything anyway, and had better be exact.
        if all(file.overview_factors for file in self.files):
            levels = math.ceil(math.log2(max(self.tiling.whole.shape) / TILE_SIDE))
            self.overview_factors = [2**power for power in range(1, max(levels, 3) + 1)]
        self.after_fork()
        watch_forks(self)

    def after_fork(self) -> None:
        ready = cachetools.cached(cachetools.LRUCache(MAX_READY_FILES), lock=threading.Lock())
        files, cache = self.files, self._cache
        self._file_tiles = ready(lambda number: FileTiles(files[number], cache))

    def _own_cells(self, piece: Piece, band: int) -> list[tuple[tuple[slice, slice], MaskedCells]]:
        tiles = self._file_tiles(piece.number)
        top, left = (span.start for span in piece.target)
        found = []
        # The neighbouring tile's thread is still decoding the first of these, so the last ones come first.
        for overlap in reversed(list(tiles.overlaps(piece.source))):
            rows, columns = overlap.target
            target = np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]
            found.append((target, tiles.cells(overlap.tile, band, overlap.source)))
        return found

    def _paste_reduced(self, canvas: Canvas, box: Box, band: int) -> None:
        """Each cell comes from the overviews of the file that holds its centre."""
        whole = self._layout.raster
        down, across = whole.height / self.raster.height, whole.width / self.raster.width
        covered = Box(
            int(box.top * down), int(box.left * across), math.ceil(box.bottom * down), math.ceil(box.right * across)
        )
        for piece in self._layout.pieces(covered):
            place = self._layout.box(piece.number)
            edges = (place.top / down, place.left / across, place.bottom / down, place.right / across)
            part = Box(*(math.ceil(edge - 0.5) for edge in edges)).clipped(box)
            if min(part.shape) > 0:
                axes = (
                    Axis(-place.top, down, part.shape[0], part.top),
                    Axis(-place.left, across, part.shape[1], part.left),
                )
                values, valid = render(
                    self._file_tiles(piece.number),
                    [band],
                    *axes,
                    threads=1,
                    resampling="average",
                    dtype=canvas.cells.dtype,
                    validity=True,
                    use_overviews=True,
                )
                assert valid is not None
                canvas.paste(part.within(box), MaskedCells(values[0], None, valid[0]))

    def _compose(self, box: Box, band: int) -> Canvas:
        canvas = Canvas(self.raster, band, box.shape)
        if self._factor > 1:
            self._paste_reduced(canvas, box, band)
            return canvas
        pieces = [self._own_cells(piece, band) for piece in reversed(list(self._layout.pieces(box)))]
        for parts in reversed(pieces):
            for target, cells in parts:
                canvas.paste(target, cells)
        return canvas

    def cells(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> MaskedCells:
        """Only the files under the indexed cells are read."""
        whole = self.tiling.box(tile)
        (top, bottom, rows), (left, right, columns) = map(_bounded, index, whole.shape)
        box = Box(whole.top + top, whole.left + left, whole.top + bottom, whole.left + right)
        canvas = self._compose(box, band)
        described = self.raster.bands[band]
        mask = None if described.mask is None else canvas.valid[rows, columns] * np.uint8(255)
        return MaskedCells(canvas.cells[rows, columns], described.nodata_value, mask)

    def values(self, tile: int, band: int, index: tuple, validity_only: bool = False) -> np.ndarray:
        return self.cells(tile, band, index).cells

    def band_groups(self, bands: Sequence[int]) -> list[list[int]]:
        return list(self._file_tiles(0).band_groups(bands))

    def reduced(self, rows: Axis, columns: Axis) -> tuple[TileProvider, Axis, Axis]:
        sides = self.tiling.whole.shape
        for factor in reversed(self.overview_factors):
            height, width = self.raster.reduced_shape(factor)
            scales = sides[0] / height, sides[1] / width
            fine_enough = scales[0] <= rows.scale * SCALE_TOLERANCE and scales[1] <= columns.scale * SCALE_TOLERANCE
            if fine_enough and columns.lies_within(sides[1]):
                overview = copy(self)
                overview._factor = factor
                overview.overview_factors = ()
                overview.raster = replace(self.raster, height=height, width=width, wrap=0)
                overview.tiling = Tiling(height, width, (max(TILE_SIDE // factor, 64),) * 2)
                return overview, rows.in_cells_of(scales[0]), columns.in_cells_of(scales[1])
        return self, rows, columns


def open_mosaic(sources: Any, cache: PlaneCache) -> MosaicTiles:
    """From a folder, or from a list of files and folders."""
    listed = sources if isinstance(sources, list | tuple) else [sources]
    locations = [file for source in listed for file in (find_files([source]) if is_folder(source) else [source])]
    return MosaicTiles(locations, "mosaic" if listed is sources else display_name(sources), cache)

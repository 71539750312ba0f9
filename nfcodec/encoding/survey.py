"""A bounded sample of the source, on which the encoder plans and trains."""

from typing import NamedTuple

import numpy as np

from nfcodec.cells.piece import Piece
from nfcodec.cells.zones import bits_of
from nfcodec.container.tiling import Box
from nfcodec.encoding.layout import tile_shape
from nfcodec.rasters.source import Source

WINDOWS_PER_ROW = 4  # They share strips, which a striped file then decodes once.
MOST_ATTEMPTS = 4
GOLDEN = 0.6180339887


class Window(NamedTuple):
    box: Box
    pieces: list[Piece]

    def crop(self, box: Box) -> "Window":
        return Window(box, [piece.crop(box.within(self.box)) for piece in self.pieces])

    @property
    def cells(self) -> int:
        return self.box.shape[0] * self.box.shape[1]

    @property
    def busy(self) -> bool:
        return any(
            (bits := bits_of(piece.cells[::3, ::3])).min() != bits.max() or bits.size < 64 for piece in self.pieces
        )


class Sample(NamedTuple):
    windows: list[Window]
    scale: float  # From a total over the windows to one over the raster.

    def thinned(self, cells: int, side: int) -> "Sample":
        """Evenly spread busy blocks that hold about `cells` cells, if there are more."""
        if sum(window.cells for window in self.windows) <= cells:
            return self
        blocks = [
            window.crop(box) for window in self.windows for box in window.box.blocks(*_window_shape(window.box, side))
        ]
        blocks = [block for block in blocks if block.busy] or blocks[:1]
        sizes = np.cumsum([block.cells for block in blocks])
        count = max(cells // side**2, 1)
        chosen = [blocks[at] for at in np.unique(np.searchsorted(sizes, (np.arange(count) + 0.5) / count * sizes[-1]))]
        return Sample(chosen, self.scale * sizes[-1] / sum(block.cells for block in chosen))


def _window_shape(whole: Box, side: int) -> tuple[int, int]:
    height, width = whole.shape
    return max(side, min(side**2 // width, 8192)), max(side, min(side**2 // height, 8192))


def survey(source: Source, planes: range, cells: int, side: int = 256) -> Sample:
    """The whole raster if it has at most `cells` cells, or else spread windows that are not constant."""
    raster = source.raster
    whole = Box(0, 0, raster.height, raster.width)
    if raster.height * raster.width <= cells:
        everything = Window(whole, source.read(planes, whole))
        return Sample([everything.crop(box) for box in whole.blocks(*tile_shape(raster))], 1.0)
    rows, columns = _window_shape(whole, side)
    down, across = -(-raster.height // rows), -(-raster.width // columns)
    wanted = max(cells // side**2, 1)
    strips = min(max(wanted // min(WINDOWS_PER_ROW, across), 1), down)
    seen: dict[Box, Window] = {}
    for attempt in range(MOST_ATTEMPTS):
        for strip in range(strips):
            top = int((strip + (0.5 + attempt * GOLDEN) % 1) / strips * down) * rows
            for place in range(count := -(-wanted // strips)):
                left = int((place + (0.5 + (strip + attempt) * GOLDEN) % 1) / count * across) * columns
                if (box := Box(top, left, top + rows, left + columns).clipped(whole)) not in seen:
                    seen[box] = Window(box, source.read(planes, box))
        busy = [window for window in seen.values() if window.busy]
        if len(busy) >= wanted * 0.6:
            break
    return Sample(
        busy or [*seen.values()][:1], raster.height * raster.width / sum(window.cells for window in seen.values())
    )

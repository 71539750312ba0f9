"""A bounded sample of the source, on which the encoder plans and trains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.layout import choose_layout
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import SPAN_BYTES
from nfcodec.format.tiling import Box
from nfcodec.format.zones import bits_of
from nfcodec.raster.masked_cells import MaskedCells

WINDOWS_PER_ROW = 4  # They share strips, which a striped file then decodes once.
MAX_ATTEMPTS = 4
MIN_VARIED_SHARE = 0.6  # Of the windows wanted. With fewer, the whole raster is searched.
MIN_ROUGH_SHARE = 1 / 32  # A window in which fewer cells vary costs so little that it says nothing about the rest.
GOLDEN_RATIO = 0.6180339887


class SampleWindow(NamedTuple):
    box: Box
    planes: list[MaskedCells]

    def crop(self, box: Box) -> "SampleWindow":
        return SampleWindow(box, [plane.crop(box.within(self.box)) for plane in self.planes])

    @property
    def cells(self) -> int:
        return self.box.shape[0] * self.box.shape[1]

    def usable_cells(self) -> int:
        return sum(int(np.count_nonzero(plane.usable())) for plane in self.planes)

    def varies(self) -> bool:
        """Two corners nearly always settle it."""
        bits = bits_of(self.planes[0].cells)
        return bool(bits[0, 0] != bits[-1, -1] or bits[0, -1] != bits[-1, 0] or self.variation())

    def variation(self) -> int:
        """How many cells differ from the one before them. Bytes go roughly with this."""
        return sum(
            int(np.count_nonzero(bits[:, 1:] != bits[:, :-1]) + np.count_nonzero(bits[1:, 0] != bits[:-1, 0]))
            for bits in (bits_of(plane.cells) for plane in self.planes)
        )


class Sample(NamedTuple):
    windows: list[SampleWindow]  # Constant ones are left out, since they cost nothing.
    scale: float  # From a total over the windows to one over the raster.
    usable_cells: float  # In the whole raster, over the sampled planes.

    def transposed(self) -> "Sample":
        windows = [
            SampleWindow(box.transposed(), [plane.transposed() for plane in planes]) for box, planes in self.windows
        ]
        return self._replace(windows=windows)

    def of_planes(self, chosen: slice) -> "Sample":
        windows = [SampleWindow(box, planes[chosen]) for box, planes in self.windows]
        share = len(windows[0].planes) / len(self.windows[0].planes)
        return Sample(windows, self.scale, self.usable_cells * share)

    def roughness(self) -> float:
        """The mean difference between neighbours, where those that are not usable count as equal."""
        with np.errstate(all="ignore"):
            planes = (plane.numbers() for window in self.windows for plane in window.planes)
            return float(np.mean([np.nansum(np.abs(np.diff(numbers.ravel()))) / numbers.size for numbers in planes]))

    def thinned(self, cells: int, side: int) -> "Sample":
        """Evenly spread blocks that hold about `cells` cells, if there are more."""
        if sum(window.cells for window in self.windows) <= cells:
            return self
        blocks = [
            window.crop(box) for window in self.windows for box in window.box.blocks(*_window_shape(window.box, side))
        ]
        blocks = [block for block in blocks if block.varies()] or blocks[:1]
        chosen, scale = _spread([block.cells for block in blocks], max(cells // side**2, 1))
        return Sample([blocks[at] for at in chosen], self.scale * scale, self.usable_cells)


def _spread(weights: Sequence[float], count: int) -> tuple[np.ndarray, float]:
    """Up to `count` positions at even shares of the weight, and the whole weight over theirs."""
    ends = np.cumsum(weights)
    chosen = np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1]))
    return chosen, float(ends[-1] / np.take(weights, chosen).sum())


def _window_shape(whole: Box, side: int) -> tuple[int, int]:
    height, width = whole.shape
    return max(side, min(side**2 // width, 8192)), max(side, min(side**2 // height, 8192))


def _search(source: Source, planes: range, whole: Box, shape: tuple[int, int], count: int) -> Sample:
    """Reads every cell, for a raster that is mostly constant or nearly so."""
    window_bytes = shape[0] * shape[1] * len(planes) * source.raster.plane_type(0).itemsize
    variations: dict[Box, int] = {}
    usable_cells = 0
    for span in whole.blocks(shape[0], shape[1] * max(SPAN_BYTES // window_bytes // 8, 1)):
        strip = SampleWindow(span, source.read(planes, span))
        usable_cells += strip.usable_cells()
        if strip.variation():
            variations |= {box: found for box in span.blocks(*shape) if (found := strip.crop(box).variation())}
    boxes = list(variations) or [next(whole.blocks(*shape))]
    scale = 1.0
    if len(boxes) > count:
        # Changes that are few and far between, such as the edges of terraces, cost far less each.
        rough = shape[0] * shape[1] * MIN_ROUGH_SHARE * 8
        chosen, scale = _spread([found * min(found / rough, 1) for found in variations.values()], count)
        boxes = [boxes[at] for at in chosen]
    return Sample([SampleWindow(box, source.read(planes, box)) for box in boxes], scale, usable_cells)


def sample_windows(source: Source, planes: range, cells: int, side: int = 256, attempts: int = MAX_ATTEMPTS) -> Sample:
    """The whole raster if it has at most `cells` cells, or else spread windows that are not constant."""
    raster = source.raster
    whole = Box(0, 0, raster.height, raster.width)
    if raster.height * raster.width <= cells:
        everything = SampleWindow(whole, source.read(planes, whole))
        tiles = [everything.crop(box) for box in whole.blocks(*choose_layout(raster).tile)]
        return Sample(tiles, 1.0, everything.usable_cells())
    rows, columns = _window_shape(whole, side)
    down = -(-raster.height // rows)
    across = -(-raster.width // columns)
    wanted = max(cells // side**2, 1)
    strips = min(max(wanted // min(WINDOWS_PER_ROW, across), 1), down)
    per_strip = -(-wanted // strips)
    seen: dict[Box, SampleWindow] = {}
    for attempt in range(attempts):
        for strip in range(strips):
            top = int((strip + (0.5 + attempt * GOLDEN_RATIO) % 1) / strips * down) * rows
            for place in range(per_strip):
                left = int((place + (0.5 + (strip + attempt) * GOLDEN_RATIO) % 1) / per_strip * across) * columns
                if (box := Box(top, left, top + rows, left + columns).clipped(whole)) not in seen:
                    seen[box] = SampleWindow(box, source.read(planes, box))
        variations = [(window, window.variation()) for window in seen.values()]
        rough = sum(variation >= window.cells * MIN_ROUGH_SHARE for window, variation in variations)
        if rough >= (wanted * MIN_VARIED_SHARE if attempts > 1 else len(seen)):
            varied = [window for window, variation in variations if variation]
            scale = raster.height * raster.width / sum(window.cells for window in seen.values())
            return Sample(varied, scale, scale * sum(window.usable_cells() for window in seen.values()))
    return _search(source, planes, whole, (rows, columns), wanted)

"""Encodes a sample of one group's planes: to estimate sizes and errors, and to gather training samples."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.multiscale.plane_encoder import EVERYTHING, PlaneEncoder, PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.multiscale.references import FittingWalker
from nfcodec.encoder.repeats import find_repeats, reduced
from nfcodec.encoder.sampling import Sample, SampleWindow
from nfcodec.format.chunks import Coded, code_planes
from nfcodec.format.multiscale.heads import Heads
from nfcodec.format.multiscale.walker import NO_SAMPLING, Sampling
from nfcodec.format.records import Record, pack_records, record_bytes
from nfcodec.format.repeats import Repeats
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.runtime.threads import ordered_map

# There is a network for chained planes, and one for the others.
HeadsByKind = Mapping[bool, Heads]
# From this length on, a network of its own would not pay for a chain's first plane.
LONG_CHAIN = 24


def is_chained(position: int, length: int) -> bool:
    """For the plane at this position in a group of this length."""
    return position > 0 or length >= LONG_CHAIN


class TrialPlane(NamedTuple):
    source: MaskedCells
    chained: bool
    encoder: PlaneEncoder | None  # None for a plane that is stored without the model, which trials pass over.

    @property
    def coded_cells(self) -> int:
        return self.encoder.coded_cells if self.encoder else 0


class TrialWindow(NamedTuple):
    planes: list[TrialPlane]
    repeats: Repeats | None


class TrialResult(NamedTuple):
    sizes: np.ndarray  # Each plane's bytes in the sample.
    errors: ErrorStats


class _Measured(NamedTuple):
    record: Record | None
    errors: ErrorStats
    walked: bool


class _Gathered(NamedTuple):
    samples: np.ndarray | None
    walked: bool


class TrialEncoder:
    def __init__(self, sample: Sample, config: QuantizerConfig, stats: list[PlaneStats | None], threads: int) -> None:
        def prepare(window: SampleWindow) -> TrialWindow:
            sources = window.planes
            if repeats := find_repeats(sources, config.target.nominal_step(sources[0].cells.dtype)):
                sources = [reduced(source, repeats) for source in sources]
            planes = []
            for position, (source, plane_stats) in enumerate(zip(sources, stats, strict=True)):
                chained = is_chained(position, len(sources))
                encoder = PlaneEncoder(source, EVERYTHING, config, plane_stats, chained) if plane_stats else None
                planes.append(TrialPlane(source, chained, encoder))
            return TrialWindow(planes, repeats)

        self.scale = sample.scale
        self.windows = list(ordered_map(prepare, sample.windows, threads))
        self._threads = threads

    def _planes(self) -> Iterator[TrialPlane]:
        return (plane for window in self.windows for plane in window.planes)

    def coded_cells(self, chained: bool | None = None) -> int:
        return sum(plane.coded_cells for plane in self._planes() if chained in (None, plane.chained))

    @property
    def lossless(self) -> bool:
        return all(plane.encoder and plane.encoder.lossless for plane in self._planes() if plane.coded_cells)

    def _code_windows(self, code: Callable[[TrialPlane, FittingWalker], Coded]) -> list[list[Coded]]:
        def code_window(window: TrialWindow) -> list[Coded]:
            planes, repeats = window
            chain_length = len(planes) if planes[-1].chained else 0
            walker = FittingWalker(planes[0].source.cells.shape, chain_length, repeats.originals if repeats else None)
            return code_planes(walker, planes, code)

        return list(ordered_map(code_window, self.windows, self._threads))

    def encode(self, heads: HeadsByKind) -> TrialResult:
        def measure(plane: TrialPlane, walker: FittingWalker) -> _Measured:
            if plane.encoder is None:
                return _Measured(None, ErrorStats(), walked=False)
            encoded = plane.encoder.encode(walker, heads[plane.chained])
            return _Measured(encoded.record, ErrorStats.of(plane.source, encoded.decoded), encoded.walked)

        sizes = np.zeros(len(self.windows[0].planes))
        errors = ErrorStats()
        for window, planes in zip(self.windows, self._code_windows(measure), strict=True):
            modelled = [position for position, plane in enumerate(planes) if plane.record]
            records = [plane.record for plane in planes if plane.record]
            # Each plane gets its share of what they take together.
            alone = np.array(list(map(record_bytes, records)))
            together = sum(map(len, pack_records(records))) + (len(window.repeats.pack()) if window.repeats else 0)
            sizes[modelled] += alone * together / max(alone.sum(), 1)
            errors = sum((plane.errors for plane in planes), errors)
        return TrialResult(sizes, errors)

    def gather(self, heads: HeadsByKind, chained: bool, sampling: Sampling) -> list[np.ndarray]:
        """Samples from one kind of plane. Chained ones need the others walked too."""

        def gather(plane: TrialPlane, walker: FittingWalker) -> _Gathered:
            if plane.encoder is None or not plane.coded_cells or plane.chained > chained:
                return _Gathered(None, walked=False)
            wanted = plane.chained == chained
            samples = plane.encoder.gather(walker, heads[plane.chained], sampling if wanted else NO_SAMPLING)
            return _Gathered(samples if wanted else None, walked=True)

        return [plane.samples for planes in self._code_windows(gather) for plane in planes if plane.samples is not None]

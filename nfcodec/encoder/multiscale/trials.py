"""Encodes a sample of one group's planes: to estimate sizes and errors, and to gather training samples."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.multiscale.plane_encoder import PlaneEncoder, PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.sampling import Sample, SampleWindow
from nfcodec.format.chunks import Coded, code_planes
from nfcodec.format.multiscale.features import MAX_GUIDES
from nfcodec.format.multiscale.walker import Walker
from nfcodec.format.network.forward import PackedNetworks
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.runtime.threads import ordered_map

EVERYTHING = (slice(None), slice(None))
HeadsByGuides = Mapping[int, PackedNetworks]


def guides_at(position: int) -> int:
    """For the plane at this position in its group."""
    return min(position, MAX_GUIDES)


class TrialPlane(NamedTuple):
    source: MaskedCells
    guides: int
    encoder: PlaneEncoder | None  # None for a plane that is stored without the model, which trials pass over.

    @property
    def coded_cells(self) -> int:
        return self.encoder.coded_cells if self.encoder else 0


class TrialResult(NamedTuple):
    sizes: np.ndarray  # Each plane's bytes in the sample.
    errors: ErrorStats


class _Measured(NamedTuple):
    size: int
    errors: ErrorStats
    walked: bool


class _Gathered(NamedTuple):
    samples: np.ndarray | None
    walked: bool


class TrialEncoder:
    def __init__(self, sample: Sample, config: QuantizerConfig, stats: list[PlaneStats | None], threads: int) -> None:
        def prepare(window: SampleWindow) -> list[TrialPlane]:
            planes = []
            for position, (source, plane_stats) in enumerate(zip(window.planes, stats, strict=True)):
                encoder = PlaneEncoder(source, EVERYTHING, config, plane_stats) if plane_stats else None
                planes.append(TrialPlane(source, guides_at(position), encoder))
            return planes

        self.scale = sample.scale
        self.windows = list(ordered_map(prepare, sample.windows, threads))
        self._threads = threads

    def coded_cells(self, guides: int | None = None) -> int:
        return sum(plane.coded_cells for planes in self.windows for plane in planes if guides in (None, plane.guides))

    @property
    def lossless(self) -> bool:
        encoders = (plane.encoder for planes in self.windows for plane in planes if plane.coded_cells)
        return all(encoder and encoder.lossless for encoder in encoders)

    def _code_windows(self, code: Callable[[TrialPlane, Walker], Coded]) -> list[list[Coded]]:
        def code_window(planes: list[TrialPlane]) -> list[Coded]:
            return code_planes(planes[0].source.cells.shape, planes, code)

        return list(ordered_map(code_window, self.windows, self._threads))

    def encode(self, heads: HeadsByGuides) -> TrialResult:
        def measure(plane: TrialPlane, walker: Walker) -> _Measured:
            if plane.encoder is None:
                return _Measured(0, ErrorStats(), walked=False)
            encoded = plane.encoder.encode(walker, heads[plane.guides])
            return _Measured(len(encoded.record), ErrorStats.of(plane.source, encoded.decoded), encoded.walked)

        windows = self._code_windows(measure)
        sizes = np.sum([[plane.size for plane in planes] for planes in windows], axis=0)
        errors = [sum((plane.errors for plane in planes), ErrorStats()) for planes in windows]
        return TrialResult(sizes, sum(errors, ErrorStats()))

    def gather(self, heads: HeadsByGuides, guides: int, sample_rate: float) -> list[np.ndarray]:
        """Samples from the planes that have this many guides. Earlier planes are walked to be those guides."""

        def gather(plane: TrialPlane, walker: Walker) -> _Gathered:
            if plane.encoder is None or not plane.coded_cells or plane.guides > guides:
                return _Gathered(None, walked=False)
            wanted = plane.guides == guides
            samples = plane.encoder.gather(walker, heads[plane.guides], sample_rate if wanted else 0.0)
            return _Gathered(samples if wanted else None, walked=True)

        return [plane.samples for planes in self._code_windows(gather) for plane in planes if plane.samples is not None]

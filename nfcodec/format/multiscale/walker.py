"""Sets up the walk's buffers and runs it. Spec: 7, The walk."""

from typing import NamedTuple

import numpy as np

from nfcodec.format.entropy.rans_reading import OpenStream, Stream
from nfcodec.format.entropy.rans_writing import write_stream
from nfcodec.format.limits import MAX_TILE_SIDE
from nfcodec.format.multiscale.buffers import (
    COUNTERS,
    INDEX_COUNT,
    RANDOM_STATE,
    SAMPLE_COUNT,
    SAMPLE_FIELDS,
    EarlierPlanes,
    RowBuffers,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.chain import Chain, Reference
from nfcodec.format.multiscale.features import GROUND_VALUES, INPUTS, INPUTS_PER_GUIDE, MAX_GUIDES, NEIGHBOURS
from nfcodec.format.multiscale.heads import ALL_INPUTS, Heads
from nfcodec.format.multiscale.pyramid import Pyramid, grid_table
from nfcodec.format.multiscale.rows import RANDOM_RANGE
from nfcodec.format.multiscale.walk import walk
from nfcodec.format.network.forward import unit_count
from nfcodec.format.records import Corrections, may_share_stream
from nfcodec.jit.scratch import aligned_zeros, for_each_thread, scratch
from nfcodec.jit.vectors import LANES

SEED_STRIDE = 1327217885  # The golden section of RANDOM_RANGE.
BUFFER_TYPES = {"code": np.int32, "indices": np.float64, "level": np.float64}  # The others are float32.


class SourceLevels(NamedTuple):
    """What the encoder wants of a plane. The fields are those of WalkEncoder."""

    source: np.ndarray
    adjustments: np.ndarray
    tolerance: float
    dead_zone: float


class Sampling(NamedTuple):
    """Which training samples to keep."""

    rate: float  # About this share of the cells that cost bits.
    inputs: np.ndarray


NO_SAMPLING = Sampling(0.0, np.zeros(0, np.int64))


def input_count(guides: int) -> int:
    """A chained plane has as many as one with one guide."""
    return INPUTS + guides * INPUTS_PER_GUIDE


@for_each_thread
def _row_buffers() -> RowBuffers:
    """For the widest row that a file can have."""
    room = MAX_TILE_SIDE // 2 + 2 * LANES + 16  # An odd number of cache lines keeps them apart in the cache.
    return RowBuffers(*(aligned_zeros(room, BUFFER_TYPES.get(name, np.float32)) for name in RowBuffers._fields))


class Walker:
    """Walks the planes of one chunk in order. It keeps the latest ones' pyramids, and in a chain all their contexts."""

    def __init__(self, shape: tuple[int, int], chain_length: int = 0, originals: np.ndarray | None = None) -> None:
        self.shape = shape
        self.chain_length = chain_length
        self.originals = originals
        self._grids = grid_table(*shape)
        self._size = -(-int(self._grids[-1, -1]) // LANES) * LANES + 2 * LANES
        self._buffers = _row_buffers()
        self._walked: list[bool] = []  # For each finished plane.
        self._history = scratch("history", chain_length * self._size, np.float32)
        self._offsets = np.empty((2, NEIGHBOURS), np.int64)
        self._stream: OpenStream | None = None
        self._pyramids: dict[int, Pyramid] = {}

    @property
    def position(self) -> int:
        """That of the current plane in its group."""
        return len(self._walked)

    def contexts_of(self, position: int) -> np.ndarray:
        """Those of a finished plane of a chain, with its reference added back."""
        return self._history[position * self._size : (position + 1) * self._size]

    def finish_plane(self, walked: bool) -> None:
        if self.chain_length and not walked:
            self.contexts_of(self.position).fill(0)
        self._walked.append(walked)

    def _pyramid(self, planes_back: int) -> Pyramid:
        slot = (len(self._walked) - planes_back) % (MAX_GUIDES + 1)
        if slot not in self._pyramids:
            self._pyramids[slot] = Pyramid(
                *(scratch(f"{name} {slot}", self._size, np.float32) for name in Pyramid._fields)
            )
        if planes_back and not (planes_back <= len(self._walked) and self._walked[-planes_back]):
            for array in self._pyramids[slot]:
                array.fill(0)
        return self._pyramids[slot]

    def _chain(self, reference: Reference) -> Chain:
        starts = [(self.position - back) * self._size for back in reference.planes_back]
        weights = [weight / 2**reference.shift for weight in reference.weights]
        return Chain(
            self._history, np.array(starts, np.int64), np.array(weights, np.float32), self.position * self._size
        )

    def _earlier_planes(self, heads: Heads, reference: Reference | None) -> EarlierPlanes | None:
        guides = (heads.networks.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
        if not guides:
            return None
        before = self._pyramid(1)
        if reference is None:
            return EarlierPlanes(before, self._pyramid(2) if guides > 1 else before, chained=False)
        # Before a chain's first plane, the contexts are zeros, as the corrections are.
        contexts = self.contexts_of(self.position - 1) if self.position else before.context
        summed = scratch("reference", self._size, np.float32)
        return EarlierPlanes(
            Pyramid(contexts, before.correction), Pyramid(summed, summed), chained=True, chain=self._chain(reference)
        )

    def _walk(
        self,
        plane: WalkPlane,
        heads: Heads,
        reference: Reference | None,
        stream: Stream | None,
        encoder: WalkEncoder | None,
        last_grid: int = 0,
    ) -> None:
        last_grid = min(last_grid, len(self._grids) - 1)
        own = self._pyramid(0)
        earlier = self._earlier_planes(heads, reference)
        count = unit_count(heads.networks)
        units = scratch("units", count, np.float32)
        work = Workspace(
            self._grids,
            own,
            self._buffers,
            scratch("ground", GROUND_VALUES * LANES, np.float32),
            units,
            scratch("pairs", count, np.int32),
            self._offsets,
        )
        walk(plane, heads, work, earlier, stream, encoder, last_grid)
        if self.chain_length and not earlier:
            self.contexts_of(self.position)[:] = own.context

    def decode(
        self, plane: WalkPlane, heads: Heads, reference: Reference | None, corrections: bytes | None, last_grid: int
    ) -> None:
        """With no `corrections`, the last plane's stream goes on."""
        if corrections is not None:
            if not last_grid:
                self.check_stream_end()
            self._stream = OpenStream(corrections, self.shape)
        assert self._stream is not None
        self._walk(plane, heads, reference, self._stream.stream, None, last_grid)

    def check_stream_end(self) -> None:
        if self._stream is not None:
            self._stream.check_end()

    def _quantize(
        self,
        plane: WalkPlane,
        heads: Heads,
        reference: Reference | None,
        levels: SourceLevels,
        sampling: Sampling,
    ) -> WalkEncoder:
        cells = levels.source.size
        # The number of samples is random, so there is a fifth more room than the mean needs.
        room = int(cells * min(sampling.rate * 1.2, 1)) + 64 if sampling.rate else 0
        encoder = WalkEncoder(
            *levels,
            codes=scratch("codes", cells, np.int32),
            indices=scratch("indices", cells, np.float64),
            samples=np.empty((room, len(sampling.inputs) + SAMPLE_FIELDS), np.float32),
            sample_rate=sampling.rate,
            sampled_inputs=sampling.inputs,
            counters=np.zeros(COUNTERS, np.int64),
        )
        # With one start, every plane of a chain would be sampled at the same cells.
        encoder.counters[RANDOM_STATE] = self.position * SEED_STRIDE % RANDOM_RANGE
        self._walk(plane, heads._replace(used_inputs=ALL_INPUTS) if sampling.rate else heads, reference, None, encoder)
        return encoder

    def encode(self, plane: WalkPlane, heads: Heads, reference: Reference | None, levels: SourceLevels) -> Corrections:
        encoder = self._quantize(plane, heads, reference, levels, NO_SAMPLING)
        count = encoder.counters[INDEX_COUNT]
        codes = encoder.codes[:count]
        indices = encoder.indices[:count]
        kept = (codes.copy(), indices.copy()) if may_share_stream(self.shape) else None
        return Corrections(write_stream(codes, indices), kept)

    def gather(
        self,
        plane: WalkPlane,
        heads: Heads,
        reference: Reference | None,
        levels: SourceLevels,
        sampling: Sampling,
    ) -> np.ndarray:
        """Training samples."""
        encoder = self._quantize(plane, heads, reference, levels, sampling)
        return encoder.samples[: encoder.counters[SAMPLE_COUNT]]

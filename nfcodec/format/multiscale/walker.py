"""Sets up the walk's buffers and runs it. Spec: 7, The walk."""

from typing import NamedTuple

import numpy as np

from nfcodec.format.entropy.rans import check_end, open_stream, write_stream
from nfcodec.format.entropy.tables import token_starts
from nfcodec.format.multiscale.buffers import (
    COUNTERS,
    DECODE,
    ENCODE,
    GATHER,
    HEADS,
    INDEX_COUNT,
    RANDOM_STATE,
    SAMPLE_COUNT,
    SAMPLE_FIELDS,
    RowBuffers,
    WalkDecoder,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.chain import Reference, sum_planes
from nfcodec.format.multiscale.features import INPUTS, INPUTS_PER_GUIDE, MAX_GUIDES, NEIGHBOURS
from nfcodec.format.multiscale.pyramid import Grid, Pyramid, grid_table, place
from nfcodec.format.multiscale.rows import RANDOM_RANGE
from nfcodec.format.multiscale.walk import walk
from nfcodec.format.network.description import Network
from nfcodec.format.network.forward import PackedNetworks, new_units, pack_for_kernels
from nfcodec.format.records import Corrections, may_share_stream
from nfcodec.jit.lanes import LANES, aligned_zeros
from nfcodec.jit.scratch import scratch

OUTPUTS = 3 * HEADS
SEED_STRIDE = 1327217885  # The golden section of RANDOM_RANGE.
# One compiled walk serves every mode, so the side that a mode does not use needs a stand-in of the right types.
_NO_DECODER = WalkDecoder(starts=np.empty(0, np.uint16), words=np.empty(0, np.uint16), cursor=np.empty(0, np.int64))
_NO_ENCODER = WalkEncoder(
    source=np.empty((0, 0)),
    prefiltered=np.empty((0, 0)),
    tolerance=0.0,
    dead_zone=0.0,
    codes=np.empty(0, np.int32),
    indices=np.empty(0, np.int64),
    samples=np.empty((0, 0), np.float32),
    sample_rate=0.0,
    counters=np.empty(0, np.int64),
)


class SourceLevels(NamedTuple):
    """What the encoder wants of a plane. The fields are those of WalkEncoder."""

    source: np.ndarray
    prefiltered: np.ndarray
    tolerance: float
    dead_zone: float


def input_count(guides: int) -> int:
    """A chained plane has as many as one with one guide."""
    return INPUTS + guides * INPUTS_PER_GUIDE


def pack_heads(network: Network) -> PackedNetworks:
    """Each kind of pass needs only its own prediction, spread and tail."""
    return pack_for_kernels(*(network.with_outputs([*range(head, OUTPUTS, HEADS)]) for head in range(HEADS)))


class Walker:
    """Walks the planes of one chunk in order. It keeps the latest ones' pyramids, and in a chain all their contexts."""

    def __init__(self, shape: tuple[int, int], chain_length: int = 0, originals: np.ndarray | None = None) -> None:
        self.shape = shape
        self.chain_length = chain_length
        self.originals = originals
        self._grids = grid_table(*shape)
        self._size = -(-int(self._grids[-1, -1]) // LANES) * LANES
        fields = len(RowBuffers._fields)
        self._buffers = RowBuffers(*aligned_zeros(fields * (shape[1] // LANES + 3) * LANES).reshape(fields, -1))
        self._walked: list[bool] = []  # For each finished plane.
        self._history = scratch("history", chain_length * self._size, np.float32)
        self._offsets = np.empty(NEIGHBOURS, np.int64)
        self._decoder: WalkDecoder | None = None
        self._units: dict[int, np.ndarray] = {}

    @property
    def position(self) -> int:
        """That of the current plane in its group."""
        return len(self._walked)

    def contexts_of(self, position: int) -> np.ndarray:
        """Those of a finished plane of a chain, with its reference added back."""
        return self._history[position * self._size : (position + 1) * self._size]

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where cells of the finest grid are among those contexts."""
        return np.asarray(place.py_func(Grid(*self._grids[0]), rows, columns))  # type: ignore[attr-defined]

    def finish_plane(self, walked: bool) -> None:
        if self.chain_length and not walked:
            self.contexts_of(self.position).fill(0)
        self._walked.append(walked)

    def _pyramid(self, planes_back: int) -> Pyramid:
        name = f"pyramid {(self.position - planes_back) % (MAX_GUIDES + 1)}"
        arrays = scratch(name, len(Pyramid._fields) * self._size, np.float32).reshape(-1, self._size)
        if planes_back and not (planes_back <= self.position and self._walked[-planes_back]):
            arrays.fill(0)
        return Pyramid(arrays[0], arrays[1])

    def _summed(self, reference: Reference, first: int) -> np.ndarray:
        starts = (self.position - np.array(reference.planes_back, np.int64)) * self._size
        weights = np.array(reference.weights, np.float32) * np.float32(2.0**-reference.shift)
        contexts = scratch("reference", self._size, np.float32)
        sum_planes(self._history, starts, weights, first, contexts)
        return contexts

    def _walk(
        self,
        mode: int,
        plane: WalkPlane,
        heads: PackedNetworks,
        reference: Reference | None,
        decoder: WalkDecoder,
        encoder: WalkEncoder,
        last_grid: int = 0,
    ) -> None:
        last_grid = min(last_grid, len(self._grids) - 1)
        first = int(self._grids[last_grid - 1, -1]) // LANES * LANES if last_grid else 0
        guides = (heads.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
        own = self._pyramid(0)
        first_guide, second_guide = (self._pyramid(back) if back <= guides else own for back in (1, 2))
        if reference is not None:
            # Before a chain's first plane, the contexts are zeros, as the corrections are.
            contexts = self.contexts_of(self.position - 1) if self.position else first_guide.context
            first_guide = Pyramid(contexts, first_guide.correction)
            second_guide = Pyramid(self._summed(reference, first), own.correction)
        if id(heads) not in self._units:
            self._units[id(heads)] = new_units(heads)
        units = self._units[id(heads)]
        work = Workspace(
            self._grids, own, first_guide, second_guide, reference is not None, self._buffers, units, self._offsets
        )
        walk(mode, plane, heads, work, decoder, encoder, last_grid)
        if self.chain_length:
            added = np.float32(0) if reference is None else second_guide.context[first:]
            with np.errstate(all="ignore"):  # The gaps between rows hold whatever was there.
                np.add(own.context[first:], added, out=self.contexts_of(self.position)[first:])

    def decode(
        self,
        plane: WalkPlane,
        heads: PackedNetworks,
        reference: Reference | None,
        corrections: bytes | None,
        last_grid: int,
    ) -> None:
        """With no `corrections`, the last plane's stream goes on."""
        if corrections is not None:
            if not last_grid:
                self.check_stream_end()
            self._decoder = WalkDecoder(token_starts(), *open_stream(corrections))
        assert self._decoder is not None
        self._walk(DECODE, plane, heads, reference, self._decoder, _NO_ENCODER, last_grid)

    def check_stream_end(self) -> None:
        if self._decoder is not None:
            check_end(self._decoder.words, self._decoder.cursor)

    def _quantize(
        self,
        plane: WalkPlane,
        heads: PackedNetworks,
        reference: Reference | None,
        levels: SourceLevels,
        sample_rate: float,
    ) -> WalkEncoder:
        cells = levels.source.size
        # The number of samples is random, so there is a fifth more room than the mean needs.
        room = int(cells * min(sample_rate * 1.2, 1)) + 64 if sample_rate else 0
        encoder = WalkEncoder(
            *levels,
            codes=scratch("codes", cells, np.int32),
            indices=scratch("indices", cells, np.int64),
            samples=np.empty((room, heads.sizes[0] + SAMPLE_FIELDS), np.float32),
            sample_rate=sample_rate,
            counters=np.zeros(COUNTERS, np.int64),
        )
        # With one start, every plane of a chain would be sampled at the same cells.
        encoder.counters[RANDOM_STATE] = self.position * SEED_STRIDE % RANDOM_RANGE
        self._walk(GATHER if sample_rate else ENCODE, plane, heads, reference, _NO_DECODER, encoder)
        return encoder

    def encode(
        self, plane: WalkPlane, heads: PackedNetworks, reference: Reference | None, levels: SourceLevels
    ) -> Corrections:
        encoder = self._quantize(plane, heads, reference, levels, 0.0)
        count = encoder.counters[INDEX_COUNT]
        codes = encoder.codes[:count]
        indices = encoder.indices[:count]
        kept = (codes.copy(), indices.copy()) if may_share_stream(self.shape) else None
        return Corrections(write_stream(codes, indices), kept)

    def gather(
        self,
        plane: WalkPlane,
        heads: PackedNetworks,
        reference: Reference | None,
        levels: SourceLevels,
        sample_rate: float,
    ) -> np.ndarray:
        """Training samples, from about this share of the cells that cost bits."""
        encoder = self._quantize(plane, heads, reference, levels, sample_rate)
        return encoder.samples[: encoder.counters[SAMPLE_COUNT]]

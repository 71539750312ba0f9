"""Sets up the walk's buffers and runs it. Spec: 7, The walk."""

from collections.abc import Sequence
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
    SAMPLE_COUNT,
    SAMPLE_FIELDS,
    RowBuffers,
    WalkDecoder,
    WalkEncoder,
    WalkPlane,
    Workspace,
)
from nfcodec.format.multiscale.features import INPUTS, INPUTS_PER_GUIDE, MAX_GUIDES, NEIGHBOURS
from nfcodec.format.multiscale.pyramid import Pyramid, grid_table
from nfcodec.format.multiscale.walk import walk
from nfcodec.format.network.description import Network
from nfcodec.format.network.forward import PackedNetworks, new_units, pack_for_kernels
from nfcodec.jit.lanes import LANES, aligned_zeros
from nfcodec.jit.scratch import scratch

OUTPUTS = 3 * HEADS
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
    return INPUTS + guides * INPUTS_PER_GUIDE


def pack_heads(network: Network) -> PackedNetworks:
    """Each kind of pass needs only its own prediction, spread and tail."""
    return pack_for_kernels(*(network.with_outputs([*range(head, OUTPUTS, HEADS)]) for head in range(HEADS)))


class Walker:
    """Walks the planes of one chunk in order, and keeps the latest ones' pyramids as guides."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._grids = grid_table(*shape)
        fields = len(RowBuffers._fields)
        self._buffers = RowBuffers(*aligned_zeros(fields * (shape[1] // LANES + 3) * LANES).reshape(fields, -1))
        self._walked: list[bool] = []  # For each finished plane.

    def finish_plane(self, walked: bool) -> None:
        self._walked.append(walked)

    def _pyramid(self, planes_back: int) -> Pyramid:
        size = int(self._grids[-1, -1])
        name = f"pyramid {(len(self._walked) - planes_back) % (MAX_GUIDES + 1)}"
        arrays = scratch(name, len(Pyramid._fields) * size, np.float32).reshape(-1, size)
        if planes_back and not self._walked[-planes_back]:
            arrays.fill(0)
        return Pyramid(*arrays)

    def _walk(
        self,
        mode: int,
        plane: WalkPlane,
        heads: PackedNetworks,
        decoder: WalkDecoder,
        encoder: WalkEncoder,
        last_grid: int = 0,
    ) -> None:
        guides = (heads.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
        pyramids = [self._pyramid(back if back <= guides else 0) for back in range(MAX_GUIDES + 1)]
        offsets = np.empty(NEIGHBOURS, np.int64)
        work = Workspace(self._grids, pyramids[0], pyramids[1], pyramids[2], self._buffers, new_units(heads), offsets)
        walk(mode, plane, heads, work, decoder, encoder, min(last_grid, len(self._grids) - 1))

    def decode(self, plane: WalkPlane, heads: PackedNetworks, corrections: bytes, last_grid: int) -> None:
        words, cursor = open_stream(corrections)
        self._walk(DECODE, plane, heads, WalkDecoder(token_starts(), words, cursor), _NO_ENCODER, last_grid)
        if not last_grid:
            check_end(words, cursor)

    def _quantize(
        self, plane: WalkPlane, heads: PackedNetworks, levels: SourceLevels, sample_rate: float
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
        self._walk(GATHER if sample_rate else ENCODE, plane, heads, _NO_DECODER, encoder)
        return encoder

    def encode(self, plane: WalkPlane, heads: PackedNetworks, levels: SourceLevels) -> bytes:
        """The corrections' stream."""
        encoder = self._quantize(plane, heads, levels, 0.0)
        count = encoder.counters[INDEX_COUNT]
        return write_stream(encoder.codes[:count], encoder.indices[:count])

    def gather(self, plane: WalkPlane, heads: PackedNetworks, levels: SourceLevels, sample_rate: float) -> np.ndarray:
        """Training samples, from about this share of the cells that cost bits."""
        encoder = self._quantize(plane, heads, levels, sample_rate)
        return encoder.samples[: encoder.counters[SAMPLE_COUNT]]

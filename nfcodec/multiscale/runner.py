"""Sets up the walk's buffers and runs it."""

from collections.abc import Sequence

import numpy as np

from nfcodec.compiled.lanes import LANES, aligned_zeros
from nfcodec.compiled.scratch import scratch
from nfcodec.entropy.rans import check_end, open_stream
from nfcodec.entropy.tables import token_starts
from nfcodec.multiscale.buffers import HEADS, SAMPLE_FIELDS, Recorder, Row, Stream, Tile, Workspace
from nfcodec.multiscale.features import INPUTS, INPUTS_PER_GUIDE, MOST_GUIDES, NEIGHBOURS
from nfcodec.multiscale.pyramid import Pyramid, level_table
from nfcodec.multiscale.walk import walk
from nfcodec.network.description import Network
from nfcodec.network.forward import Program, compile_networks, new_units

OUTPUTS = 3 * HEADS
_NO_LEVELS, _NO_SAMPLES = np.empty((0, 0)), np.empty((0, 0), np.float32)
_NO_INTEGERS = np.empty(0, np.int64)
_DECODING = Recorder(
    _NO_LEVELS, _NO_LEVELS, 0.0, 0.0, np.empty(0, np.int32), _NO_INTEGERS, _NO_SAMPLES, 0.0, _NO_INTEGERS
)


def input_count(guides: int) -> int:
    return INPUTS + guides * INPUTS_PER_GUIDE


def compile_heads(network: Network) -> Program:
    """Each kind of pass needs only its own prediction, spread and tail."""
    return compile_networks(*(network.with_outputs([*range(head, OUTPUTS, HEADS)]) for head in range(HEADS)))


class Walker:
    """Walks the bands of one tile in order, and keeps the latest ones' pyramids as guides."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._table = level_table(*shape)
        self._row = Row(
            *aligned_zeros(len(Row._fields) * (shape[1] // LANES + 3) * LANES).reshape(len(Row._fields), -1)
        )
        self._band = 0
        self._walked: set[int] = set()

    def next_band(self) -> None:
        self._band += 1

    def _pyramid(self, band: int) -> Pyramid:
        size, planes = int(self._table[-1, -1]), len(Pyramid._fields)
        return Pyramid(*scratch(f"pyramid {band % (MOST_GUIDES + 1)}", planes * size, np.float32).reshape(planes, size))

    def _run(self, tile: Tile, program: Program, stream: Stream, recorder: Recorder) -> None:
        guides = (program.sizes[0] - INPUTS) // INPUTS_PER_GUIDE
        pyramids = [self._pyramid(self._band - min(back, guides)) for back in range(MOST_GUIDES + 1)]
        for back in range(1, guides + 1):
            if self._band - back not in self._walked:
                for plane in pyramids[back]:
                    plane.fill(0)
        own, first, second = pyramids
        work = Workspace(self._table, own, first, second, self._row, new_units(program), np.empty(NEIGHBOURS, np.int64))
        walk(tile, program, work, stream, recorder)
        self._walked.add(self._band)

    def forget_band(self) -> None:
        """The band is stored another way after all, so a decoder will not have its pyramid."""
        self._walked.discard(self._band)

    def decode(self, tile: Tile, program: Program, data: bytes) -> None:
        words, cursor = open_stream(data)
        self._run(tile, program, Stream(token_starts(), words, cursor), _DECODING)
        check_end(words, cursor)

    def encode(
        self,
        tile: Tile,
        program: Program,
        source: np.ndarray,
        aims: np.ndarray,
        tolerance: float,
        dead_zone: float,
        sample_rate: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the coded cells' codes and indices, which last until the thread's next walk, and training samples."""
        room = int(source.size * min(sample_rate * 1.2, 1)) + 64 if sample_rate else 0
        samples = np.empty((room, program.sizes[0] + SAMPLE_FIELDS), np.float32)
        codes, indices = scratch("codes", source.size, np.int32), scratch("indices", source.size, np.int64)
        counts = np.zeros(3, np.int64)
        recorder = Recorder(source, aims, tolerance, dead_zone, codes, indices, samples, sample_rate, counts)
        self._run(tile, program, Stream(token_starts(), np.empty(0, np.uint16), _NO_INTEGERS), recorder)
        return codes[: counts[0]], indices[: counts[0]], samples[: counts[1]]

"""What becomes of a predicted row: it is quantized, read from the stream, or kept as training samples."""

import numpy as np

from nfcodec.cells.zones import CODED
from nfcodec.compiled.jit import inlined, subroutine
from nfcodec.compiled.lanes import LANES
from nfcodec.entropy.rans import read_index
from nfcodec.multiscale.buffers import (
    SAMPLE_FIELDS,
    SAMPLE_HEAD,
    SAMPLE_OCTAVES,
    SAMPLE_ROUGHNESS,
    SAMPLE_TARGET,
    SAMPLE_WEIGHT,
    Recorder,
    Row,
    Stream,
    Workspace,
)


@subroutine
def gather(
    recorder: Recorder, work: Workspace, sources: np.ndarray, cell: int, head: int, width: float, spare_at: int
) -> None:
    """Keep some cells as training samples, more of those that cost bits."""
    samples, counts, units = recorder.samples, recorder.counts, work.units
    inputs = samples.shape[1] - SAMPLE_FIELDS
    for lane in range(min(LANES, len(sources) - cell)):
        chance = min(recorder.sample_rate * min(work.row.spread[cell + lane] ** 2 * 8 + 0.1, 1.0), 1.0)
        counts[2] = (counts[2] * 1103515245 + 12345) & 0x7FFFFFFF
        if work.row.role[cell + lane] == CODED and counts[2] < chance * 2.0**31 and counts[1] < len(samples):
            sample = samples[counts[1]]
            counts[1] += 1
            for feature in range(inputs):
                sample[feature] = units[feature * LANES + lane]
            sample[inputs + SAMPLE_HEAD] = head
            sample[inputs + SAMPLE_WEIGHT] = 1 / chance
            sample[inputs + SAMPLE_ROUGHNESS] = units[spare_at + LANES + lane] / width
            sample[inputs + SAMPLE_OCTAVES] = units[spare_at + 2 * LANES + lane]
            sample[inputs + SAMPLE_TARGET] = (sources[cell + lane] - units[spare_at + lane]) / width


@subroutine
def write_row(
    recorder: Recorder, row: Row, sources: np.ndarray, aims: np.ndarray, levels: np.ndarray, width: float
) -> None:
    count, inverse = recorder.counts[0], 1.0 / width
    reach = recorder.tolerance * inverse
    for cell in range(len(levels)):
        if row.role[cell] == CODED:
            centre = np.float64(row.centre[cell])
            wanted, actual = (aims[cell] - centre) * inverse, (sources[cell] - centre) * inverse
            index = np.rint(wanted) if abs(wanted) > 0.5 + recorder.dead_zone else 0.0
            if abs(index - actual) > reach:
                allowed = min(max(index, np.ceil(actual - reach)), np.floor(actual + reach))
                index = allowed if reach > 0.5 else np.rint(actual)
            levels[cell] = centre + index * width
            recorder.codes[np.uint64(count)] = np.int32(row.code[cell])
            recorder.indices[np.uint64(count)] = np.int64(index if row.direction[cell] > 0 else -index)
            count += 1
        row.value[cell] = levels[cell]
    recorder.counts[0] = count


@inlined
def read_row(stream: Stream, row: Row, levels: np.ndarray) -> None:
    starts, words, cursor = stream
    state, other, position = cursor[0], cursor[1], cursor[2]
    for cell in range(np.uint64(len(levels))):
        if row.role[cell] == CODED:
            index, state, position = read_index(starts, np.int64(row.code[cell]), state, words, position)
            state, other = other, state
            levels[cell] = np.float64(row.centre[cell]) + index * np.float64(row.direction[cell])
        row.value[cell] = levels[cell]
    cursor[0], cursor[1], cursor[2] = state, other, position

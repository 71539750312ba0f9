"""A context coder for maps of small labels: zones, masks and class rasters.

A cell is compared with its distinct neighbours in turn. Three contexts estimate each comparison, and a
small online mixer blends them.

Spec: 5, Label maps.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.entropy.binary import (
    ONE,
    WRITING,
    Coder,
    code_adaptive,
    code_bit,
    finish,
    learned,
    new_reader,
    new_writer,
    probability_of,
)
from nfcodec.jit.decorators import inlined, int64, kernel, unsigned
from nfcodec.jit.searching import COMPARED_BYTES, bytes_unequal

RUN = 16
PAD = 2
# West, north, north-east and north-west come first: they are the candidates.
NEIGHBOURS = np.array([(0, -1), (-1, 0), (-1, 1), (-1, -1), (0, -2), (-2, 0), (-1, 2), (-1, -2), (-2, 1), (-2, -1)])
CANDIDATES = 4
HASHES = 1 << 16
# Where each kind of context starts. From BY_LABEL on, each label has 256 for comparisons and 256 for its tree.
RUN_STATES = CANDIDATES << 11
BY_HASH = (CANDIDATES << 11) + 2
BY_LABEL = BY_HASH + HASHES
LOGIT_LIMIT = 2815  # Logits are in 256ths.
WEIGHT_LIMIT = 1 << 20
MIXER_SHIFT = 15
MAX_IDLE_ERROR = (1 << (MIXER_SHIFT - 1)) // LOGIT_LIMIT  # Up to it, every weight's change rounds to 0.


class Mixer(NamedTuple):
    states: np.ndarray
    weights: np.ndarray
    squash: np.ndarray
    stretch: np.ndarray


@cache
def _logistic_tables() -> tuple[np.ndarray, np.ndarray]:
    odds = np.cumprod([1.0] + [257 / 256] * LOGIT_LIMIT)
    upper = np.minimum(np.rint(ONE * odds / (odds + 1)), ONE - 1).astype(np.int32)
    squash = np.concatenate([ONE - upper[:0:-1], upper])
    return squash, (np.searchsorted(squash, np.arange(4, ONE, 8)) - LOGIT_LIMIT).astype(np.int16)


@inlined
def _stretched(mixer: Mixer, state: int) -> int:
    return int(mixer.stretch[unsigned(probability_of(state) >> 3)])


@inlined
def _code_mixed(coder: Coder, mixer: Mixer, rank: int, contexts: tuple[int, int, int], bit: int) -> int:
    states = mixer.states
    weights = mixer.weights[unsigned(rank)]
    known = states[unsigned(contexts[0])], states[unsigned(contexts[1])], states[unsigned(contexts[2])]
    logits = _stretched(mixer, known[0]), _stretched(mixer, known[1]), _stretched(mixer, known[2])
    logit = (logits[0] * weights[0] + logits[1] * weights[1] + logits[2] * weights[2]) >> 16
    probability = int64(mixer.squash[unsigned(min(max(logit, -LOGIT_LIMIT), LOGIT_LIMIT) + LOGIT_LIMIT)])
    bit = code_bit(coder, probability, bit)
    error = bit * ONE - probability
    for model in range(3):
        states[unsigned(contexts[model])] = learned(known[model], bit)
    if abs(error) > MAX_IDLE_ERROR:
        for model in range(3):
            change = (logits[model] * error + (1 << (MIXER_SHIFT - 1))) >> MIXER_SHIFT
            weights[model] = min(max(weights[model] + change, -WEIGHT_LIMIT), WEIGHT_LIMIT)
    return bit


@inlined
def _code_cell(coder: Coder, mixer: Mixer, labels: np.ndarray, at: int, stride: int, count: int) -> int:
    label = labels[unsigned(at)]
    rank = int64(0)
    west = int64(labels[unsigned(at - 1)])
    north = int64(labels[unsigned(at - stride)])
    north_east = int64(labels[unsigned(at - stride + 1)])
    for position in range(CANDIDATES):
        candidate = int64(labels[unsigned(at + NEIGHBOURS[position, 0] * stride + NEIGHBOURS[position, 1])])
        pattern = 0
        for neighbour in range(len(NEIGHBOURS)):
            other = labels[unsigned(at + NEIGHBOURS[neighbour, 0] * stride + NEIGHBOURS[neighbour, 1])]
            pattern |= (other == candidate) << neighbour
        if pattern & ((1 << position) - 1):
            continue
        hashed = ((((west * 256 + north) * 256 + north_east) * 256 + candidate) * 40503 >> 12) + rank
        contexts = (
            (rank * 2 + (north == north_east)) << 10 | pattern,
            BY_LABEL + (candidate << 9 | rank << 6 | pattern & 63),
            BY_HASH + (hashed & (HASHES - 1)),
        )
        if _code_mixed(coder, mixer, rank, contexts, int64(label == candidate)):
            return candidate
        if count == 2:
            return 1 - candidate
        rank += 1
    node = 1
    depth = 0
    while (count - 1) >> depth:
        depth += 1
    for position in range(depth - 1, -1, -1):
        node = 2 * node + code_adaptive(
            coder, mixer.states, BY_LABEL + (west << 9 | 256 | node), (label >> position) & 1
        )
    return node - (1 << depth)


@inlined
def _differences(labels: np.ndarray, start: int, length: int, label: int) -> int:
    """A bit for each of at most COMPARED_BYTES cells, set where it has another label."""
    return int(bytes_unequal(labels, start, label) & ((1 << length) - 1))


@kernel
def _code_map(coder: Coder, mixer: Mixer, labels: np.ndarray, columns: int, count: int) -> None:
    """`labels` ends in COMPARED_BYTES spare bytes."""
    stride = columns + 2 * PAD
    last_run = int64(0)
    for row_at in range(PAD * stride + PAD, len(labels) - COMPARED_BYTES, stride):
        labels[row_at - 1] = labels[row_at - 2] = labels[row_at - stride]
        for start in range(row_at, row_at + columns, RUN):
            length = min(RUN, row_at + columns - start)
            west = labels[unsigned(start - 1)]
            if not _differences(labels, start - stride - 1, length + 2, west):
                uniform = coder.registers[WRITING] and not _differences(labels, start, length, west)
                last_run = code_adaptive(coder, mixer.states, RUN_STATES + last_run, int64(uniform))
                if last_run:
                    # The cells start as 0, and those that are written already have their labels.
                    for at in range(unsigned(start), unsigned(start + length if west and not uniform else start)):
                        labels[at] = west
                    continue
            for at in range(start, start + length):
                labels[unsigned(at)] = _code_cell(coder, mixer, labels, at, stride, count)
        labels[row_at + columns] = labels[row_at + columns + 1] = labels[row_at + columns - 1]


def _run(coder: Coder, shape: tuple[int, ...], count: int, labels: np.ndarray | None) -> np.ndarray:
    room = np.zeros((shape[0] + PAD) * (shape[1] + 2 * PAD) + COMPARED_BYTES, np.uint8)
    padded = room[:-COMPARED_BYTES].reshape(shape[0] + PAD, -1)
    if labels is not None:
        padded[PAD:, PAD:-PAD] = labels
    weights = np.full((CANDIDATES, 3), ONE * 3 // 8)
    mixer = Mixer(np.zeros(BY_LABEL + (512 << (count - 1).bit_length()), np.int32), weights, *_logistic_tables())
    _code_map(coder, mixer, room, shape[1], count)
    return padded[PAD:, PAD:-PAD]


def pack_labels(labels: np.ndarray, count: int) -> bytes:
    writer = new_writer(32 * labels.size + 64)
    _run(writer, labels.shape, count, labels)
    return finish(writer)


def unpack_labels(data: bytes, shape: tuple[int, ...], count: int) -> np.ndarray:
    labels = np.ascontiguousarray(_run(new_reader(data), shape, count, None))
    if labels.max() >= count:
        raise FormatError("a cell is in a zone that does not exist")
    return labels

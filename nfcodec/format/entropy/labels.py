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
from nfcodec.jit.decorators import inlined, int64, kernel, subroutine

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
def _code_mixed(coder: Coder, mixer: Mixer, rank: int, contexts: tuple[int, int, int], bit: int) -> int:
    states = mixer.states
    weights = mixer.weights[rank]
    logits = (
        mixer.stretch[probability_of(states[contexts[0]]) >> 3],
        mixer.stretch[probability_of(states[contexts[1]]) >> 3],
        mixer.stretch[probability_of(states[contexts[2]]) >> 3],
    )
    logit = (logits[0] * weights[0] + logits[1] * weights[1] + logits[2] * weights[2]) >> 16
    probability = int64(mixer.squash[min(max(logit, -LOGIT_LIMIT), LOGIT_LIMIT) + LOGIT_LIMIT])
    bit = code_bit(coder, probability, bit)
    for model in range(3):
        change = (logits[model] * (bit * ONE - probability) + (1 << (MIXER_SHIFT - 1))) >> MIXER_SHIFT
        weights[model] = min(max(weights[model] + change, -WEIGHT_LIMIT), WEIGHT_LIMIT)
        states[contexts[model]] = learned(states[contexts[model]], bit)
    return bit


@subroutine
def _code_cell(coder: Coder, mixer: Mixer, labels: np.ndarray, at: int, stride: int, count: int) -> int:
    label = labels[at]
    rank = int64(0)
    west = int64(labels[at - 1])
    north = int64(labels[at - stride])
    north_east = int64(labels[at - stride + 1])
    for position in range(CANDIDATES):
        candidate = int64(labels[at + NEIGHBOURS[position, 0] * stride + NEIGHBOURS[position, 1]])
        pattern = 0
        for neighbour in range(len(NEIGHBOURS)):
            other = labels[np.uint64(at + NEIGHBOURS[neighbour, 0] * stride + NEIGHBOURS[neighbour, 1])]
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
def _all_equal(labels: np.ndarray, start: int, count: int, label: int) -> bool:
    differences = np.uint8(0)
    for at in range(np.uint64(start), np.uint64(start + count)):
        differences = np.uint8(differences | labels[at] ^ label)
    return not differences


@kernel
def _code_map(coder: Coder, mixer: Mixer, labels: np.ndarray, columns: int, count: int) -> None:
    stride = columns + 2 * PAD
    last_run = int64(0)
    for row_at in range(PAD * stride + PAD, len(labels), stride):
        labels[row_at - 1] = labels[row_at - 2] = labels[row_at - stride]
        plain_above = _all_equal(labels, row_at - stride - 1, columns + 2, labels[row_at - stride])
        for start in range(row_at, row_at + columns, RUN):
            length = min(RUN, row_at + columns - start)
            west = labels[start - 1]
            if west == labels[start - stride] and (
                plain_above or _all_equal(labels, start - stride - 1, length + 2, west)
            ):
                uniform = coder.registers[WRITING] and _all_equal(labels, start, length, west)
                last_run = code_adaptive(coder, mixer.states, RUN_STATES + last_run, int64(uniform))
                if last_run:
                    for at in range(np.uint64(start), np.uint64(start + length)):
                        labels[at] = west
                    continue
            for at in range(start, start + length):
                labels[at] = _code_cell(coder, mixer, labels, at, stride, count)
        labels[row_at + columns] = labels[row_at + columns + 1] = labels[row_at + columns - 1]


def _run(coder: Coder, shape: tuple[int, ...], count: int, labels: np.ndarray | int) -> np.ndarray:
    padded = np.zeros((shape[0] + PAD, shape[1] + 2 * PAD), np.uint8)
    padded[PAD:, PAD:-PAD] = labels
    weights = np.full((CANDIDATES, 3), ONE * 3 // 8)
    mixer = Mixer(np.zeros(BY_LABEL + (512 << (count - 1).bit_length()), np.int32), weights, *_logistic_tables())
    _code_map(coder, mixer, padded.ravel(), shape[1], count)
    return np.ascontiguousarray(padded[PAD:, PAD:-PAD])


def pack_labels(labels: np.ndarray, count: int) -> bytes:
    writer = new_writer(32 * labels.size + 64)
    _run(writer, labels.shape, count, labels)
    return finish(writer)


def unpack_labels(data: bytes, shape: tuple[int, ...], count: int) -> np.ndarray:
    labels = _run(new_reader(data), shape, count, 0)
    if labels.max() >= count:
        raise FormatError("a cell is in a zone that does not exist")
    return labels

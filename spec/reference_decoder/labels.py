"""Section 5: label maps."""

from bisect import bisect_left

import numpy as np

from .adaptive import AdaptiveCoder, Context
from .conventions import require

NEIGHBOURS = [(0, -1), (-1, 0), (-1, 1), (-1, -1), (0, -2), (-2, 0), (-1, 2), (-1, -2), (-2, 1), (-2, -1)]
MARGIN = 2  # As far as a neighbour lies outside the map.
RUN_LENGTH = 16
LOGITS = range(-2815, 2816)


def squash_table() -> dict[int, int]:
    squash = {}
    odds = 1.0
    for i in range(LOGITS.stop):
        squash[i] = min(round(65536 * odds / (odds + 1)), 65535)
        squash[-i] = 65536 - squash[i]
        odds *= 257 / 256
    return squash


SQUASH = squash_table()
STRETCH = [LOGITS[bisect_left(LOGITS, 8 * j + 4, key=SQUASH.__getitem__)] for j in range(8192)]


class LabelMap(AdaptiveCoder):
    def __init__(self, stream: bytes, count: int) -> None:
        super().__init__(stream)
        self.count = count
        self.mixer_weights = [[24576] * 3 for _rank in range(4)]
        self.last_run_flag = 0

    def read(self, rows: int, columns: int) -> np.ndarray:
        end = MARGIN + columns
        padded = [[0] * (end + MARGIN) for _ in range(MARGIN)]
        for _ in range(rows):
            row = [padded[-1][MARGIN]] * MARGIN
            padded.append(row)
            while len(row) < end:
                self.append_run(padded, min(RUN_LENGTH, end - len(row)))
            row += [row[-1]] * MARGIN
        return np.array(padded)[MARGIN:, MARGIN:end]

    def append_run(self, padded: list[list[int]], length: int) -> None:
        above, row = padded[-2:]
        start, west = len(row), row[-1]
        if all(label == west for label in above[start - 1 : start + length + 1]):
            self.last_run_flag = self.adaptive(self.contexts["R", self.last_run_flag])
            if self.last_run_flag:
                row += [west] * length
                return
        for column in range(start, start + length):
            label = self.read_label([padded[-1 + down][column + right] for down, right in NEIGHBOURS])
            require(label < self.count, "a label has no zone")
            row.append(label)

    def read_label(self, neighbours: list[int]) -> int:
        west, north, north_east = neighbours[:3]
        candidates = dict.fromkeys(neighbours[:4])  # In order, without repeats.
        for rank, candidate in enumerate(candidates):
            pattern = sum(2**j for j, neighbour in enumerate(neighbours) if neighbour == candidate)
            hashed = ((((west * 256 + north) * 256 + north_east) * 256 + candidate) * 40503 >> 12) + rank
            contexts = [
                self.contexts["A", rank, north == north_east, pattern],
                self.contexts["B", candidate, rank, pattern % 64],
                self.contexts["C", hashed % 65536],
            ]
            if self.mixed(rank, contexts):
                return candidate
            if self.count == 2:
                return 1 - candidate
        depth = (self.count - 1).bit_length()
        node = 1
        for _ in range(depth):
            node = 2 * node + self.adaptive(self.contexts["T", west, node])
        return node - 2**depth

    def mixed(self, rank: int, contexts: list[Context]) -> int:
        weights = self.mixer_weights[rank]
        x = [STRETCH[context.probability() >> 3] for context in contexts]
        logit = (x[0] * weights[0] + x[1] * weights[1] + x[2] * weights[2]) >> 16
        probability = SQUASH[min(max(logit, -2815), 2815)]
        bit = self.bit(probability)
        for m, context in enumerate(contexts):
            change = (x[m] * (65536 * bit - probability) + 16384) >> 15
            weights[m] = min(max(weights[m] + change, -(2**20)), 2**20)
            context.learn(bit)
        return bit

"""Section 8: the rANS stream of corrections, and its tables."""

from bisect import bisect_right
from functools import cache
from itertools import accumulate
from math import floor, sqrt

from .conventions import Reader, require, wrap_to_int64

LOWEST_STATE = 2**24
ESCAPE = 63
BITS = [0] * 24 + list(range(2, 10))
FIRST = [0, *accumulate(2**bits for bits in BITS)]
EIGHTHS = [2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128, 181, 256]


class Corrections:
    def __init__(self, stream: bytes, version: int) -> None:
        self.reader = Reader(stream)
        count = 2
        if len(stream) % 2:
            count = self.reader.byte()
            require(version > 1 and count in (4, 8, 16, 32), "the number of states is not valid")
        self.state, *self.waiting = (self.reader.unsigned(5) for _ in range(count))

    def refill(self) -> None:
        if self.state < LOWEST_STATE:
            self.state = self.state * 65536 + self.reader.unsigned(2)

    def raw(self, count: int) -> int:
        value = 0
        while count > 0:
            k = min(count, 16)
            value = value * 2**k + self.state % 2**k
            self.state >>= k
            self.refill()
            count -= k
        return value

    def read_index(self, spread: int, tail: int, offset: int, shift: int) -> int:
        start = table(spread, tail, offset)
        slot = self.state % 65536
        token = bisect_right(start, slot) - 1
        self.state = (start[token + 1] - start[token]) * (self.state >> 16) + slot - start[token]
        self.refill()
        if token == ESCAPE:
            size, positive = divmod(self.raw(self.raw(6)), 2)
        else:
            size_class = (token + 1) >> 1
            size, positive = FIRST[size_class] + self.raw(BITS[size_class]), token % 2
        index = size if positive else -size
        if shift > 0:
            index = index * 2**shift + 2 ** (shift - 1) - self.raw(shift)
        self.state, *self.waiting = *self.waiting, self.state
        return wrap_to_int64(index)

    def check_end(self) -> None:
        require(self.reader.at_end(), "corrections are left over")
        require({self.state, *self.waiting} == {LOWEST_STATE}, "the corrections end in the wrong state")


@cache
def table(spread: int, tail: int, offset: int) -> list[int]:
    """The first slot of each token, then 65536."""
    sigma = 1 / 32
    for _ in range(spread):
        sigma *= sqrt(sqrt(sqrt(2)))
    up = {c: beyond((FIRST[c] - 0.5 - offset / 16) / sigma, EIGHTHS[tail]) for c in range(1, 33)}
    down = {c: beyond((FIRST[c] - 0.5 + offset / 16) / sigma, EIGHTHS[tail]) for c in range(1, 33)}

    start = [0] * 64 + [65536]
    start[ESCAPE] = 65535 - floor((up[32] + down[32]) * 65472)
    for token in range(62, 0, -1):
        size_class = (token + 1) >> 1
        side = up if token % 2 else down
        start[token] = start[token + 1] - floor((side[size_class] - side[size_class + 1]) * 65472 + 0.5)
    return start


def beyond(z: float, eighths: int) -> float:
    """The probability of an error above z sigmas. It has no pow(), whose last bit differs between machines."""
    f = sqrt(sqrt(sqrt(1 / (1 + (0.78 + 0.36 * z) * z / (eighths / 8)))))
    p = 0.5
    for place in range(eighths.bit_length()):
        if (eighths >> place) & 1:
            p = p * f
        f = f * f
    return p

"""Section 5: the binary arithmetic coder, and integer streams."""

from collections import defaultdict
from dataclasses import dataclass

EVEN_ODDS = 32768


@dataclass
class Context:
    leaning: int = 0
    count: int = 0

    def probability(self) -> int:
        return min(max((self.leaning + 2**21) >> 6, 1), 65535)

    def learn(self, bit: int) -> None:
        goal = 2**21 - 1 if bit else -(2**21)
        self.leaning += ((goal - self.leaning) * (131072 // (2 * self.count + 3))) >> 16
        self.count = min(self.count + 1, 255)


class AdaptiveCoder:
    def __init__(self, stream: bytes) -> None:
        self.stream = iter(stream)
        self.low = 0
        self.high = 2**32 - 1
        self.window = int.from_bytes(bytes(self.next_byte() for _ in range(4)), "big")
        # Keyed as in the text: L[n] of group 2 is contexts["L", 2, n].
        self.contexts: defaultdict[tuple, Context] = defaultdict(Context)

    def next_byte(self) -> int:
        return next(self.stream, 0)

    def bit(self, probability: int) -> int:
        split = self.low + (((self.high - self.low) * probability) >> 16)
        bit = 1 if self.window <= split else 0
        if bit:
            self.high = split
        else:
            self.low = split + 1
        while self.low >> 24 == self.high >> 24:
            self.low = (self.low << 8) % 2**32
            self.high = (self.high << 8) % 2**32 + 255
            self.window = (self.window << 8) % 2**32 + self.next_byte()
        return bit

    def adaptive(self, context: Context) -> int:
        bit = self.bit(context.probability())
        context.learn(bit)
        return bit


class IntegerStream(AdaptiveCoder):
    def read(self, group: int) -> int:
        length = 0
        while length < 62 and self.adaptive(self.contexts["L", group, length]):
            length += 1
        value = min(length, 1)
        if length >= 2:
            value = 2 * value + self.adaptive(self.contexts["M", group, length])
        for _ in range(length - 2):
            value = 2 * value + self.bit(EVEN_ODDS)
        if length > 0 and self.bit(EVEN_ODDS):
            value = -value
        return value

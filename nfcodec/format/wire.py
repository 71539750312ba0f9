"""Varints and length-prefixed blocks. Spec: 1, Conventions."""

import numpy as np
from numpy.typing import DTypeLike

from nfcodec.errors import FormatError

MAX_VARINT_BYTES = 9
PAST_THE_END = "a field runs past the end of its data"


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def signed_varint(number: int) -> bytes:
    return varint(2 * number if number >= 0 else -2 * number - 1)


def read_varints(data: bytes, count: int) -> np.ndarray:
    """Exactly `count` varints of at most four bytes, without a Python loop over them."""
    raw = np.frombuffer(data, np.uint8)
    if np.count_nonzero(raw < 0x80) != count or raw[-1] >= 0x80:
        raise FormatError("its index does not list the tiles that its header claims")
    ends = np.flatnonzero(raw < 0x80)
    lengths = np.diff(ends, prepend=-1)
    numbers = raw[ends].astype(np.int64)
    if lengths.max() > 4:
        raise FormatError("a number is too long")
    for back in range(1, lengths.max()):
        longer = lengths > back
        numbers[longer] = numbers[longer] << 7 | raw[ends[longer] - back] & 0x7F
    return numbers


def block(data: bytes) -> bytes:
    return varint(len(data)) + data


class Cursor:
    """Reads fields in order, and never past the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position = 0

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, count: int) -> bytes:
        start = self._position
        if start + count > len(self._data):
            raise FormatError(PAST_THE_END)
        self._position += count
        return self._data[start : start + count]

    def peek(self) -> int | None:
        return self._data[self._position] if self._position < len(self._data) else None

    def signed_varint(self) -> int:
        number = self.varint()
        return ~(number >> 1) if number & 1 else number >> 1

    def byte(self) -> int:
        if self._position >= len(self._data):
            raise FormatError(PAST_THE_END)
        self._position += 1
        return self._data[self._position - 1]

    def varint(self) -> int:
        number = shift = 0
        while (byte := self.byte()) >= 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
            if shift == 7 * MAX_VARINT_BYTES:
                raise FormatError("a number is too long")
        return number | byte << shift

    def block(self) -> bytes:
        return self.take(self.varint())

    def rest(self) -> bytes:
        return self.take(self.remaining)

    def array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        stored = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(self.take(count * stored.itemsize), stored).astype(dtype)

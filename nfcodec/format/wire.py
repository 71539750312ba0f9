"""Varints and length-prefixed blocks. Spec: 1, Conventions."""

import numpy as np
from numpy.typing import DTypeLike

from nfcodec.errors import FormatError

MAX_VARINT_BYTES = 9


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
        if count > self.remaining:
            raise FormatError("a field runs past the end of its data")
        self._position += count
        return self._data[self._position - count : self._position]

    def peek(self) -> int | None:
        return self._data[self._position] if self.remaining else None

    def signed_varint(self) -> int:
        half, negative = divmod(self.varint(), 2)
        return -half - 1 if negative else half

    def byte(self) -> int:
        return self.take(1)[0]

    def varint(self) -> int:
        number = 0
        for position in range(MAX_VARINT_BYTES):
            byte = self.byte()
            number |= (byte & 0x7F) << 7 * position
            if byte < 0x80:
                return number
        raise FormatError("a number is too long")

    def block(self) -> bytes:
        return self.take(self.varint())

    def rest(self) -> bytes:
        return self.take(self.remaining)

    def array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        stored = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(self.take(count * stored.itemsize), stored).astype(dtype)

"""Section 1: the byte-level building blocks, and the arithmetic that NumPy spells differently."""

from collections.abc import Iterable

import numpy as np
import zstandard
from numpy.typing import ArrayLike, DTypeLike


class InvalidFile(ValueError):
    """The bytes break a rule of the format."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidFile(problem)


class Reader:
    """Reads fields in order, and never past the end of what holds them."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def at_end(self) -> bool:
        return self.position == len(self.data)

    def take(self, size: int) -> bytes:
        require(self.position + size <= len(self.data), "a field runs past the end of what holds it")
        self.position += size
        return self.data[self.position - size : self.position]

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.position)

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def byte(self) -> int:
        return self.unsigned(1)

    def varint(self, max_bytes: int = 9) -> int:
        value = 0
        for place in range(max_bytes):
            byte = self.byte()
            value |= (byte & 127) << (7 * place)
            if byte < 128:
                return value
        raise InvalidFile(f"a varint is longer than {max_bytes} bytes")

    def signed_varint(self) -> int:
        value = self.varint()
        return value // 2 if value % 2 == 0 else -(value + 1) // 2

    def block(self) -> bytes:
        return self.take(self.varint())

    def values(self, dtype: DTypeLike, count: int) -> np.ndarray:
        stored = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(self.take(count * stored.itemsize), stored).astype(dtype)


def decompress(frame: bytes, max_size: int, dictionary: bytes | None = None) -> bytes:
    raw_content = None
    if dictionary is not None:
        raw_content = zstandard.ZstdCompressionDict(dictionary, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    try:
        require(0 <= zstandard.frame_content_size(frame) <= max_size, "a frame's content size is missing or too large")
        return zstandard.ZstdDecompressor(dict_data=raw_content).decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise InvalidFile(f"a frame is damaged: {error}") from error


def unpack_values(frame: bytes, dtype: DTypeLike, count: int) -> np.ndarray:
    value_size = np.dtype(dtype).itemsize
    content = decompress(frame, count * value_size)
    require(len(content) == count * value_size, "a frame holds too few values")
    byte_planes = np.frombuffer(content, np.uint8).reshape(value_size, count)
    return Reader(byte_planes.T.tobytes()).values(dtype, count)


def maximum(value: ArrayLike, low: ArrayLike) -> np.ndarray:
    """Unlike np.maximum, this gives the limit for a NaN."""
    return np.where(np.greater(value, low), value, low)


def minimum(value: ArrayLike, high: ArrayLike) -> np.ndarray:
    return np.where(np.less(value, high), value, high)


def clamp(value: ArrayLike, low: ArrayLike, high: ArrayLike) -> np.ndarray:
    return minimum(maximum(value, low), high)


def sum_in_order(terms: Iterable[np.ndarray]) -> np.ndarray:
    """Add from the left. np.sum may add in another order, which rounds differently."""
    total, *others = terms
    for term in others:
        total = total + term
    return total


def wrap_to_int64(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63

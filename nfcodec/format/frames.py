"""Zstandard frames, whose size is bounded before anything is allocated. Spec: 1, Conventions."""

import numpy as np
import zstandard
from numpy.typing import DTypeLike

from nfcodec.errors import FormatError


def _dictionary(content: bytes) -> zstandard.ZstdCompressionDict | None:
    return zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT) if content else None


def zstd_compress(data: bytes, level: int, dictionary: bytes = b"") -> bytes:
    return zstandard.ZstdCompressor(level, _dictionary(dictionary)).compress(data)


def zstd_decompress(frame: bytes, limit: int, dictionary: bytes = b"") -> bytes:
    try:
        if not 0 <= zstandard.frame_content_size(frame) <= limit:
            raise FormatError(f"a compressed block does not state a size of at most {limit} bytes")
        return zstandard.ZstdDecompressor(_dictionary(dictionary)).decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise FormatError("a compressed block is damaged") from error


def pack_values(values: np.ndarray, level: int) -> bytes:
    """All lowest bytes first, and so on, which puts like with like."""
    little = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    return zstd_compress(little.view(np.uint8).reshape(-1, values.itemsize).T.tobytes(), level)


def unpack_values(frame: bytes, dtype: DTypeLike, count: int) -> np.ndarray:
    stored = np.dtype(dtype).newbyteorder("<")
    data = zstd_decompress(frame, count * stored.itemsize)
    if len(data) != count * stored.itemsize:
        raise FormatError("a compressed block has the wrong size")
    planes = np.frombuffer(data, np.uint8).reshape(stored.itemsize, count)
    return planes.T.copy().view(stored).ravel().astype(dtype, copy=False)

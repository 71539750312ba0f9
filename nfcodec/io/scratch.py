"""An array in a temporary file."""

import math
import os
import tempfile
import weakref

import numpy as np

from nfcodec.errors import explained

MAPPED_BYTES = 2**24


class ScratchArray:
    """It is mapped anew for each access, so that the pages that were touched do not add up in memory."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._shape = shape
        self._dtype = dtype
        size = math.prod(shape) * dtype.itemsize
        with explained(f"cannot put {size:,} bytes into the temporary folder"):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._file.truncate(size)
            # Through the mapping, a full disk would be a signal and not an error.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self._file.fileno(), 0, size)

    def _mapped(self) -> np.ndarray:
        return np.memmap(self._file, self._dtype, "r+", shape=self._shape)

    def write(self, index: tuple[slice, ...], values: np.ndarray) -> None:
        self._mapped()[index] = values

    def read(self, index: tuple[slice, ...]) -> np.ndarray:
        """Step by step, since touching a part of a row maps all of it."""
        found = np.empty(self._mapped()[index].shape, self._dtype)
        step = max(MAPPED_BYTES // (math.prod(self._shape[1:]) * self._dtype.itemsize), 1)
        for start in range(0, len(found), step):
            found[start : start + step] = self._mapped()[index][start : start + step]
        return found

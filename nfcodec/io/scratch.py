"""An array in a temporary file."""

import math
import os
import tempfile
import weakref

import numpy as np

from nfcodec.errors import explained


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
        return np.array(self._mapped()[index])

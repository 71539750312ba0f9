"""What `compare` keeps of a raster of any size, for its picture."""

import threading

import numpy as np

from nfcodec.format.header import Header
from nfcodec.format.tiling import Box
from nfcodec.reader.resampling import add_areas

MAX_PIXELS = 1100
MAX_BINS = 61


class Preview:
    """Block means of the source and the decoded cells, one error from each block, and the errors' histogram."""

    def __init__(self, header: Header) -> None:
        raster = header.raster
        self._lock = threading.Lock()
        self.factor = -(-max(raster.height, raster.width) // MAX_PIXELS)
        shape = (-(-raster.height // self.factor), -(-raster.width // self.factor))
        self._sums = np.zeros((2, *shape))
        self._areas = np.zeros((2, *shape))
        self.errors = np.full(shape, np.nan)
        self.limit = limit = min(header.notes.max_error, 8 * header.notes.rmse, 1e300) or 1.0
        self.edges = np.linspace(-limit, limit, MAX_BINS + 1)
        if raster.plane_type(0).kind != "f":
            # Each bin holds as many integers as the next.
            width = int(2 * limit // MAX_BINS) | 1
            reach = -(-int(limit) // width)
            self.edges = (np.arange(-reach, reach + 2) - 0.5) * width
        self.counts = np.zeros(len(self.edges) - 1, np.int64)

    def add(self, box: Box, before: np.ndarray, after: np.ndarray) -> None:
        factor = self.factor
        errors = after - before
        rows, columns = (np.arange(start // factor, -(-stop // factor) + 1) for start, stop in (box[::2], box[1::2]))
        sums, areas = np.zeros((2, 2, len(rows) - 1, len(columns) - 1))
        for cells, mean_sums, mean_areas in zip((before, after), sums, areas, strict=True):
            add_areas(
                cells,
                rows * float(factor) - box.top,
                columns * float(factor) - box.left,
                mean_sums,
                mean_areas,
            )
        counts = np.histogram(
            errors[errors == errors].clip(*self.edges[[0, -1]]), len(self.counts), tuple(self.edges[[0, -1]])
        )[0]
        # Errors average out, so the map shows each block's first cell instead.
        firsts = errors[-box.top % factor :: factor, -box.left % factor :: factor]
        top = -(-box.top // factor)
        left = -(-box.left // factor)
        with self._lock:
            self._sums[:, rows[0] : rows[-1], columns[0] : columns[-1]] += sums
            self._areas[:, rows[0] : rows[-1], columns[0] : columns[-1]] += areas
            self.errors[top : top + firsts.shape[0], left : left + firsts.shape[1]] = firsts
            self.counts += counts

    def means(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self._sums / self._areas

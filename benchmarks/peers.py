"""The classical codecs, behind one interface. All work in memory, on (bands, rows, columns)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import imagecodecs
import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone
from rasterio.io import MemoryFile
from scipy import ndimage


@dataclass
class Case:
    name: str
    cells: np.ndarray
    valid: np.ndarray
    profile: dict
    bound: float
    threads: int

    @property
    def integers(self):
        return self.cells.dtype.kind in "iu"


@dataclass
class Codec:
    """`encode` gives bytes, and `decode` cells. Only these two are timed; `extra` bytes count towards the size."""

    encode: Callable[[], bytes]
    decode: Callable[[bytes], np.ndarray]
    finish: Callable[[np.ndarray], np.ndarray] = lambda cells: cells
    extra: int = 0


def filled(case):
    """Holes take the nearest valid cell's value, and cost a compressed bit mask."""
    if case.valid.all():
        return case.cells, 0
    nearest = [
        ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True) for valid in case.valid
    ]
    cells = np.array([band[tuple(index)] for band, index in zip(case.cells, nearest, strict=True)])
    return cells, len(zstandard.compress(np.packbits(case.valid).tobytes(), 19))


def _geotiff(case, **method):
    def encode():
        layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "zstd_level": 15, "num_threads": case.threads}
        with MemoryFile() as memory:
            with memory.open(driver="GTiff", **case.profile, **layout, **method) as dataset:
                dataset.write(case.cells)
            return memory.read()

    def decode(data):
        with MemoryFile(data) as memory, memory.open(num_threads=case.threads) as dataset:
            return dataset.read()

    return Codec(encode, decode)


def lerc(case):
    return _geotiff(case, compress="lerc_zstd", max_z_error=case.bound)


def zstd(case):
    return _geotiff(case, compress="zstd", predictor=2 if case.integers else 3)


def _rounded(case, encode, decode, floats):
    """An image codec on cells rounded to steps of 2E, or 2E + 1 for integers."""
    cells, extra = filled(case) if case.bound or len(case.cells) == 1 else (case.cells, 0)
    step = 2 * math.floor(case.bound) + 1 if case.integers else 2 * case.bound
    low = np.rint(float(cells.min()) / step) * step if step else 0
    if not step:
        steps, finish = cells, lambda steps: steps
    else:
        steps, finish = np.rint((cells - np.float64(low)) / step), lambda steps: steps * np.float64(step) + low
        steps = steps.astype("uint8" if steps.max() < 256 else "uint16") if steps.max() < 65536 else None
    if steps is None or len(cells) not in (1, 3) or (not step and not (floats and cells.dtype == "float32")):
        return None
    picture = np.ascontiguousarray(steps.transpose(1, 2, 0)).squeeze()
    return Codec(
        lambda: encode(picture),
        decode,
        lambda found: finish(found.reshape(*cells.shape[1:], -1).transpose(2, 0, 1)),
        extra,
    )


def jpegxl(case, effort=7):
    return _rounded(
        case,
        lambda picture: imagecodecs.jpegxl_encode(picture, lossless=True, effort=effort, numthreads=case.threads),
        lambda data: imagecodecs.jpegxl_decode(data, numthreads=case.threads),
        floats=True,
    )


def jpeg2000(case):
    return _rounded(
        case,
        lambda picture: imagecodecs.jpeg2k_encode(picture, level=0, reversible=True, numthreads=case.threads),
        lambda data: imagecodecs.jpeg2k_decode(data, numthreads=case.threads),
        floats=False,
    )


def _scientific(case, encode, decode):
    """A float codec with an absolute bound. Its output is rounded for integers, which allows it E + 0.499."""
    if not case.bound or len(case.cells) > 1:
        return None
    cells, extra = filled(case)
    surface = cells[0].astype("float32" if case.integers else cells.dtype)
    bound = math.floor(case.bound) + 0.499 if case.integers else case.bound
    finish = np.rint if case.integers else np.asarray
    return Codec(
        lambda: encode(surface, bound), lambda data: decode(data, surface), lambda found: finish(found)[None], extra
    )


def sz3(case):
    return _scientific(
        case,
        lambda surface, bound: imagecodecs.sz3_encode(surface, mode="abs", abs=bound),
        lambda data, surface: imagecodecs.sz3_decode(data, shape=surface.shape, dtype=surface.dtype),
    )


def sperr(case):
    return _scientific(
        case,
        lambda surface, bound: imagecodecs.sperr_encode(surface, bound, "pwe"),
        lambda data, _: imagecodecs.sperr_decode(data),
    )


def pcodec(case):
    if case.bound or case.cells.dtype.itemsize == 1:
        return None
    return Codec(
        lambda: standalone.simple_compress(case.cells.ravel(), ChunkConfig()),
        standalone.simple_decompress,
        lambda found: found.reshape(case.cells.shape),
    )


PEERS = {
    "lerc": lerc,
    "zstd": zstd,
    "jpegxl": jpegxl,
    "jpegxl3": lambda case: jpegxl(case, effort=3),
    "pcodec": pcodec,
    "jpeg2000": jpeg2000,
    "sz3": sz3,
    "sperr": sperr,
}

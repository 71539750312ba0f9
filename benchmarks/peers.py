"""The classical codecs and nfcodec, behind one interface. All work in memory, on (bands, rows, columns)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import imagecodecs
import numpy as np
import zstandard
from pcodec import ChunkConfig, standalone
from rasterio.io import MemoryFile
from scipy import ndimage

import nfcodec
from nfcodec.encoder.multiscale.lattice import float_lattice
from nfcodec.gdal.geotiff import block_side

LAYOUTS = ("rows", "differences", "channels", "planes")  # Of several bands in one picture.
MAX_BANDS = {"channels": 4, "planes": 32}


@dataclass
class Codec:
    """`encode` gives bytes, and `decode` cells. Only these two are timed; `extra` bytes count towards the size."""

    encode: Callable[[], bytes]
    decode: Callable[[bytes], np.ndarray]
    finish: Callable[[np.ndarray], np.ndarray] = lambda cells: cells
    extra: int = 0
    is_exact: bool = False  # Whether it keeps the bound to the last place.


def filled(case):
    """Holes take the nearest valid cell's value, and cost a compressed bit mask."""
    if case.valid.all():
        return case.cells, 0
    nearest = [
        ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True) for valid in case.valid
    ]
    cells = np.array([band[tuple(index)] for band, index in zip(case.cells, nearest, strict=True)])
    cells[~case.valid.any(axis=(1, 2))] = case.cells[case.valid].min()
    return cells, len(zstandard.compress(np.packbits(case.valid).tobytes(), 19))


def _geotiff(case, **method):
    def encode():
        rows, columns = (block_side(side) for side in case.cells.shape[1:])
        layout = {"tiled": True, "blockxsize": columns, "blockysize": rows, "interleave": "band"}
        layout |= {"zstd_level": 15, "num_threads": case.threads}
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


def _as_steps(case, scaled):
    """Whole numbers for an image codec, the way back to cells, and the holes' bytes.

    The steps are 2E, or 2E + 1 for integers. Lossless floats stay floats, unless they are `scaled` to their lattice.
    """
    cells, extra = filled(case)
    step, divisor = 2 * math.floor(case.bound) + 1 if case.integers else 2 * case.bound, 1
    if scaled:
        lattice = None if step else float_lattice(cells.ravel()[:: cells.size // 2**15 + 1])
        if not lattice:
            return None
        step, divisor = lattice.as_integer_ratio()
    if not step:
        return (cells.astype("float32"), np.asarray, extra) if (cells.astype("float32") == cells).all() else None
    steps = np.rint(cells.astype("float64") * divisor / step)
    low = steps.min()

    def finish(found):
        values = (found + low) * step / divisor
        return values.astype(cells.dtype) if scaled else values

    # A scaled cell that does not come back exactly is listed with its place.
    misfits = finish(steps - low) != cells if scaled else np.zeros(cells.shape, bool)
    extra += int(misfits.sum()) * (cells.itemsize + 3)
    return (steps - low).astype("int64"), lambda found: np.where(misfits, cells, finish(found)), extra


def _as_picture(steps, layout):
    """The bands as one picture, and the way back."""
    if layout == "channels":
        return steps.transpose(1, 2, 0), lambda picture: picture.reshape(*steps.shape[1:], -1).transpose(2, 0, 1)
    if layout == "planes":
        return steps, lambda picture: picture if picture.shape == steps.shape else picture.transpose(2, 0, 1)
    if layout == "rows":
        return steps.reshape(-1, steps.shape[2]), lambda picture: picture.reshape(steps.shape)
    differences = np.diff(steps, axis=0, prepend=0)
    lows = differences.min(axis=(1, 2), keepdims=True)
    lows[1:] = lows[1:].min()
    return (differences - lows).reshape(-1, steps.shape[2]), lambda picture: (
        picture.reshape(steps.shape) + lows
    ).cumsum(axis=0)


def _image_codec(case, encode, decode, floats, layout, scaled=False):
    if (len(case.cells) == 1 and layout != "rows") or not (found := _as_steps(case, scaled)):
        return None
    steps, to_cells, extra = found
    is_float = steps.dtype.kind == "f"
    if (is_float and (not floats or layout == "differences")) or len(steps) > MAX_BANDS.get(layout, np.inf):
        return None
    picture, to_steps = _as_picture(steps, layout)
    if not is_float and picture.max() > 65535:
        return None
    picture = np.ascontiguousarray(picture, None if is_float else np.min_scalar_type(picture.max()))
    return Codec(lambda: encode(picture), decode, lambda found: to_cells(to_steps(found)), extra)


def jpegxl(case, effort=7, layout="rows", scaled=False):
    def encode(picture):
        planar = layout == "planes" or None
        return imagecodecs.jpegxl_encode(picture, lossless=True, effort=effort, planar=planar, numthreads=case.threads)

    return _image_codec(case, encode, partial(imagecodecs.jpegxl_decode, numthreads=case.threads), True, layout, scaled)


def jpeg2000(case, layout="rows"):
    def encode(picture):
        return imagecodecs.jpeg2k_encode(picture, level=0, reversible=True, numthreads=case.threads)

    return _image_codec(case, encode, partial(imagecodecs.jpeg2k_decode, numthreads=case.threads), False, layout)


def _scientific(case, encode, decode):
    """A float codec with an absolute bound. Its output is rounded for integers, which allows it E + 0.499."""
    if not case.bound:
        return None
    cells, extra = filled(case)
    volume = cells.astype("float32" if case.integers else cells.dtype).squeeze()
    bound = math.floor(case.bound) + 0.499 if case.integers else case.bound
    finish = np.rint if case.integers else np.asarray
    return Codec(
        lambda: encode(volume, bound),
        lambda data: decode(data, volume),
        lambda found: finish(found).reshape(cells.shape),
        extra,
    )


def sz3(case):
    return _scientific(
        case,
        lambda volume, bound: imagecodecs.sz3_encode(volume, mode="abs", abs=bound),
        lambda data, volume: imagecodecs.sz3_decode(data, shape=volume.shape, dtype=volume.dtype),
    )


def sperr(case):
    return _scientific(
        case,
        lambda volume, bound: imagecodecs.sperr_encode(volume, bound, "pwe"),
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


def ours(case, **options):
    options |= {"nodata": case.profile["nodata"], "max_error": case.bound, "threads": case.threads}
    return Codec(
        partial(nfcodec.encode, case.cells, **options), partial(nfcodec.decode, threads=case.threads), is_exact=True
    )


def checked(case, codec):
    """Its bytes for the case, once they have decoded within the bound."""
    data = codec.encode()
    error = np.abs(codec.finish(codec.decode(data)).astype("float64") - case.cells)[case.valid].max()
    # The peers round in float32, so they are allowed a few last places.
    is_exact = codec.is_exact or case.integers or not case.bound
    assert error <= case.bound + (0 if is_exact else 4 * np.spacing(np.float32(np.abs(case.cells[case.valid]).max())))
    return data


# Each peer's ways to code a case. One that does not apply gives None.
PEERS = {
    "GeoTIFF": [lerc, zstd],
    "JPEG XL": [partial(jpegxl, layout=layout) for layout in LAYOUTS],
    "JPEG XL, scaled": [partial(jpegxl, layout=layout, scaled=True) for layout in LAYOUTS],
    "JPEG 2000": [partial(jpeg2000, layout=layout) for layout in LAYOUTS[:3]],
    "SZ3": [sz3],
    "SPERR": [sperr],
    "pcodec": [pcodec],
}

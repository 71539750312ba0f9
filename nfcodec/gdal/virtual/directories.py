"""The image file directories of a little-endian BigTIFF."""

import struct
from enum import IntEnum
from typing import NamedTuple

SHORT, LONG, LONG8 = 3, 4, 16
DEFLATE = 8
REDUCED_IMAGE, MASK_IMAGE = 1, 4  # Bits of SUBFILE_TYPE.
MASK_PHOTOMETRIC = 4
_ENTRY = struct.Struct("<HHQ8s")
_OFFSET = struct.Struct("<Q")
_FIRST_DIRECTORY_AT = 8


class Tag(IntEnum):
    SUBFILE_TYPE = 254
    WIDTH = 256
    HEIGHT = 257
    BITS_PER_SAMPLE = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    SAMPLES_PER_PIXEL = 277
    PLANAR_CONFIGURATION = 284
    COLOR_MAP = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTE_COUNTS = 325
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    GDAL_NODATA = 42113


# What an overview has in common with its raster.
_CELL_TAGS = (
    Tag.BITS_PER_SAMPLE,
    Tag.COMPRESSION,
    Tag.PHOTOMETRIC,
    Tag.SAMPLES_PER_PIXEL,
    Tag.PLANAR_CONFIGURATION,
    Tag.COLOR_MAP,
    Tag.EXTRA_SAMPLES,
    Tag.SAMPLE_FORMAT,
    Tag.GDAL_NODATA,
)


class Entry(NamedTuple):
    kind: int
    count: int  # type: ignore[assignment]
    value: bytes  # The values if they fit in eight bytes, or else their offset.


Directory = dict[int, Entry]


def entry(kind: int, value: int, count: int = 1) -> Entry:
    return Entry(kind, count, _OFFSET.pack(value))


def first_directory(tiff: bytes) -> Directory:
    (start,) = _OFFSET.unpack_from(tiff, _FIRST_DIRECTORY_AT)
    (count,) = _OFFSET.unpack_from(tiff, start)
    entries = tiff[start + _OFFSET.size :][: count * _ENTRY.size]
    return {tag: Entry(*rest) for tag, *rest in _ENTRY.iter_unpack(entries)}


def overview_of(directory: Directory) -> Directory:
    return {tag: directory[tag] for tag in _CELL_TAGS if tag in directory} | {
        Tag.SUBFILE_TYPE: entry(LONG, REDUCED_IMAGE)
    }


def mask_of(directory: Directory, per_band: bool, tiff: bytearray) -> Directory:
    """GDAL takes a mask with a sample for each band as the bands' own masks. Long values are added to `tiff`."""

    def shorts(value: int, count: int) -> Entry:
        values = struct.pack("<H", value) * count
        if len(values) <= _OFFSET.size:
            return Entry(SHORT, count, values)
        tiff.extend(values)
        return entry(SHORT, len(tiff) - len(values), count)

    samples = int.from_bytes(directory[Tag.SAMPLES_PER_PIXEL].value[:2], "little") if per_band else 1
    mask: Directory = {
        Tag.SUBFILE_TYPE: entry(LONG, MASK_IMAGE | REDUCED_IMAGE * (Tag.SUBFILE_TYPE in directory)),
        Tag.BITS_PER_SAMPLE: shorts(8, samples),
        Tag.COMPRESSION: entry(SHORT, DEFLATE),
        Tag.PHOTOMETRIC: entry(SHORT, MASK_PHOTOMETRIC),
        Tag.SAMPLES_PER_PIXEL: entry(SHORT, samples),
    }
    if samples > 1:
        mask[Tag.PLANAR_CONFIGURATION] = directory[Tag.PLANAR_CONFIGURATION]
        mask[Tag.EXTRA_SAMPLES] = shorts(0, samples - 1)
    return mask


def packed_size(directories: list[Directory]) -> int:
    return sum(2 * _OFFSET.size + len(directory) * _ENTRY.size for directory in directories)


def replace_directories(tiff: bytearray, directories: list[Directory]) -> None:
    _OFFSET.pack_into(tiff, _FIRST_DIRECTORY_AT, len(tiff))
    for directory in directories:
        end = len(tiff) + packed_size([directory])
        tiff += _OFFSET.pack(len(directory))
        tiff += b"".join(_ENTRY.pack(tag, *directory[tag]) for tag in sorted(directory))
        tiff += _OFFSET.pack(0 if directory is directories[-1] else end)

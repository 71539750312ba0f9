"""Planes that are stored without a network: as a map of classes, or with Zstandard."""

import numpy as np

from nfcodec.encoder.plan import EncodedPlane
from nfcodec.encoder.zoning import class_zones
from nfcodec.format.records import RawRecord, ZonedRecord

ZSTD_FRAME_BYTES = 20  # No Zstandard record is smaller.


def raw_plane(cells: np.ndarray, zstd_level: int = 9) -> EncodedPlane:
    return EncodedPlane(RawRecord(cells, zstd_level), cells)


def exact_plane(cells: np.ndarray) -> EncodedPlane:
    """The smaller of the two."""
    if (zones := class_zones(cells)) is None:
        return raw_plane(cells)
    classes = EncodedPlane(ZonedRecord(zones), cells)
    if classes.size < ZSTD_FRAME_BYTES:
        return classes
    return min(classes, raw_plane(cells), key=lambda plane: plane.size)

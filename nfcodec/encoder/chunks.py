"""Encodes one chunk. The result depends on nothing but the plan and the cells."""

import zlib
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.overview_cells import Contribution, contributions
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.streaming import ChunkCells
from nfcodec.format.container import seal_chunk
from nfcodec.format.records import pack_records
from nfcodec.raster.georeferencing import row_areas


class EncodedChunk(NamedTuple):
    data: bytes
    errors: list[ErrorStats]  # For each plane.
    walked: list[bool]
    fingerprint: int  # Of the cells that a decoder must give.
    contributions: list[Contribution]  # To each overview.


def fingerprint(planes: list[np.ndarray]) -> int:
    checksum = 0
    for cells in planes:
        checksum = zlib.crc32(np.ascontiguousarray(cells).data, checksum)
    return checksum


def encode_chunk(plan: Plan, cells: ChunkCells) -> EncodedChunk:
    box = plan.layout.box(cells.tile)
    coded_box, _ = plan.layout.coded_box(cells.tile, cells.group)
    planes, repeats = plan.encode_planes(cells)
    decoded = [repeats.expand(plane.decoded) if repeats else plane.decoded for plane in planes]
    inside = box.within(coded_box)
    decoded = [np.ascontiguousarray((cells.T if plan.header.transposed else cells)[inside]) for cells in decoded]
    records = [repeats.pack() if repeats else b"", *pack_records([plane.record for plane in planes])]
    sources = [plane.crop(box.within(cells.box)) for plane in cells.planes]
    areas = row_areas(plan.latitudes, box)
    return EncodedChunk(
        data=seal_chunk(plan.layout.chunk(cells.tile, cells.group), b"".join(records)),
        errors=[ErrorStats.of(source, result, areas) for source, result in zip(sources, decoded, strict=True)],
        walked=[plane.walked for plane in planes],
        fingerprint=fingerprint(decoded),
        contributions=contributions(
            plan.header.raster, plan.overviews, box, plan.layout.planes_of[cells.group], sources
        ),
    )

"""Joins encoded chunks into a file, and checks that file."""

import dataclasses
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, BinaryIO

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.chunks import EncodedChunk, fingerprint
from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.overview_cells import OverviewCells
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.source import Source
from nfcodec.errors import NfzError
from nfcodec.format.container import CRC_BYTES, VERSION, Front, pack_front
from nfcodec.format.header import Field, Header, Notes, Plane, round_to_digits, united_range
from nfcodec.format.network.weights import StoredNetwork, pack_network
from nfcodec.format.tiling import ChunkLayout
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import all_chunks
from nfcodec.runtime.progress import Progress, reported
from nfcodec.runtime.threads import ordered_map

DOES_NOT_DECODE = "the encoded file does not decode to what was encoded; nothing was written"
SPOOL_BYTES = 2**25  # More than this goes to a temporary file.


def spooled(folder: str | None) -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=folder)


@dataclass
class EncodedRaster:
    front: Front
    chunks: IO[bytes]
    fingerprints: list[int]
    errors: ErrorStats  # Over the planes that may be lossy.
    overview_sources: Sequence[Source] = ()
    overviews: Sequence["EncodedRaster"] = ()
    attachments: Sequence[bytes] = ()
    is_checked: bool = False  # Whether its chunks were decoded where they were encoded.

    def __del__(self) -> None:
        self.chunks.close()

    @property
    def chunk_bytes(self) -> int:
        return int(self.front.chunk_lengths.sum()) + sum(overview.chunk_bytes for overview in self.overviews)

    def _packed_front(self) -> bytes:
        return pack_front(
            dataclasses.replace(self.front, overviews=tuple(overview.front for overview in self.overviews))
        )

    @property
    def size(self) -> int:
        return len(self._packed_front()) + self.chunk_bytes + sum(map(len, self.attachments))

    def write(self, file: BinaryIO, threads: int, progress: Progress) -> None:
        """Write the file, then decode all of it and compare that with what the errors were measured on."""
        images = [self, *self.overviews]
        file.write(self._packed_front())
        for image in images:
            image.chunks.seek(0)
            shutil.copyfileobj(image.chunks, file)
        file.writelines(self.attachments)
        file.flush()
        written = NfzFile(file)
        chunks = all_chunks(written)
        expected = [checksum for image in images for checksum in image.fingerprints]
        if self.is_checked:
            # The first chunk shows that the final header serves, and the others' checksums that they arrived whole.
            others = range(1, len(self.fingerprints))
            for chunk in others:
                written.records(written.images[0], chunk)
            del chunks[others.start : others.stop], expected[others.start : others.stop]
        found = ordered_map(lambda decode: fingerprint(decode()), chunks, threads)
        if list(reported(found, "checking", len(chunks), progress)) != expected:
            raise NfzError(DOES_NOT_DECODE)


def content_checksum(chunk: bytes, earlier: int) -> int:
    return zlib.crc32(chunk[-CRC_BYTES:], earlier)


def _with_errors(plan: Plan, errors: ErrorStats) -> Notes:
    # The two parts of a complex cell add up to its error.
    factor = plan.header.raster.parts**0.5
    return replace(
        plan.header.notes,
        lossless=errors.identical,
        rmse=round_to_digits(errors.rmse * factor),
        max_error=min(errors.max_error * factor, sys.float_info.max),
        weighted_rmse=round_to_digits(errors.weighted_rmse * factor) if plan.latitudes else None,
    )


def _with_one_range(layout: ChunkLayout, group: int, all_planes: list[Plane]) -> list[Plane]:
    """The group's planes, with one range if they may share it."""
    planes = [all_planes[plane] for plane in layout.planes_of[group]]
    if not layout.may_share_range(group):
        return planes
    whole = united_range(planes)
    return [replace(plane, range=whole) for plane in planes]


def _final_header(
    plan: Plan, notes: Notes, plane_errors: list[ErrorStats], walked: set[int]
) -> tuple[Header, list[StoredNetwork]]:
    """Networks that no tile used are left out."""
    header = plan.header
    planes = header.planes
    if plan.borrows_networks and walked:
        # It has to name all of them, since it gets all of them.
        walked = {number for number, plane in enumerate(planes) if plane.network is not None}
    used = [0] if isinstance(header.model, Field) else sorted({planes[plane].network or 0 for plane in walked})
    planes = [
        replace(
            plane,
            network=used.index(plane.network or 0) if number in walked else None,
            range=(errors.low, errors.high) if errors.cells else None,
            holes=errors.holes,
        )
        for number, (plane, errors) in enumerate(zip(planes, plane_errors, strict=True))
    ]
    groups = [
        replace(group, planes=_with_one_range(plan.layout, number, planes))
        for number, group in enumerate(header.groups)
    ]
    networks = [plan.networks[number] for number in used]
    notes = notes if networks else replace(notes, rounding={})
    return replace(header, groups=groups, networks=[stored.architecture for stored in networks], notes=notes), networks


def assemble(plan: Plan, chunks: Iterable[EncodedChunk], spool_folder: str | None = None) -> EncodedRaster:
    """`chunks` are all of the plan's, in order."""
    raster = plan.header.raster
    spool = spooled(spool_folder)
    overview_cells = OverviewCells(raster, plan.overviews, spool_folder)
    lengths = []
    fingerprints = []
    checksum = 0
    plane_errors = [ErrorStats()] * raster.planes
    walked = set()
    for number, chunk in enumerate(chunks):
        spool.write(chunk.data)
        lengths.append(len(chunk.data))
        fingerprints.append(chunk.fingerprint)
        checksum = content_checksum(chunk.data, checksum)
        _, group = plan.layout.locate(number)
        overview_cells.add(plan.layout.planes_of[group], chunk.contributions)
        for plane, errors, used_network in zip(plan.layout.planes_of[group], chunk.errors, chunk.walked, strict=True):
            plane_errors[plane] += errors
            if used_network:
                walked.add(plane)
    errors = sum((errors for plane, errors in enumerate(plane_errors) if not raster.is_exact(plane)), ErrorStats())
    header, networks = _final_header(plan, _with_errors(plan, errors), plane_errors, walked)
    front = Front(
        version=VERSION,
        header=header,
        networks=[] if plan.borrows_networks else [pack_network(stored) for stored in networks],
        frequencies=plan.frequencies,
        chunk_lengths=np.array(lengths),
        content_checksum=checksum.to_bytes(CRC_BYTES, "little"),
    )
    return EncodedRaster(front, spool, fingerprints, errors, overview_cells.finished())

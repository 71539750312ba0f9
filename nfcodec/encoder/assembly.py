"""Joins encoded chunks into a file, and checks that file."""

import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, BinaryIO

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.chunks import EncodedChunk, fingerprint
from nfcodec.encoder.error_stats import ErrorStats
from nfcodec.encoder.plan import Plan
from nfcodec.errors import NfzError
from nfcodec.format.container import CRC_BYTES, VERSION, Front, pack_front
from nfcodec.format.header import Field, Header, Notes, round_to_digits
from nfcodec.format.network.weights import StoredNetwork, pack_network
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.runtime.progress import Progress, reported
from nfcodec.runtime.threads import ordered_map

SPOOL_BYTES = 2**25  # More than this goes to a temporary file.


@dataclass
class EncodedRaster:
    front: bytes
    chunks: IO[bytes]
    fingerprints: list[int]
    size: int
    errors: ErrorStats  # Over the planes that may be lossy.
    notes: Notes

    def __del__(self) -> None:
        self.chunks.close()

    def write(self, file: BinaryIO, threads: int, progress: Progress) -> None:
        """Write the file, then decode all of it and compare that with what the errors were measured on."""
        file.write(self.front)
        self.chunks.seek(0)
        shutil.copyfileobj(self.chunks, file)
        file.flush()
        tiles = FileTiles(NfzFile(file), PlaneCache(0))
        count = len(self.fingerprints)
        found = ordered_map(lambda chunk: fingerprint(tiles.decode(chunk)), range(count), threads)
        if list(reported(found, "checking", count, progress)) != self.fingerprints:
            raise NfzError("the encoded file does not decode to what was encoded; nothing was written")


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


def _final_header(
    plan: Plan, notes: Notes, plane_errors: list[ErrorStats], walked: set[int]
) -> tuple[Header, list[StoredNetwork]]:
    """Networks that no tile used are left out."""
    header = plan.header
    planes = header.planes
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
        replace(group, planes=planes[members.start : members.stop])
        for group, members in zip(header.groups, plan.layout.planes_of, strict=True)
    ]
    networks = [plan.networks[number] for number in used]
    notes = notes if networks else replace(notes, rounding={})
    return replace(header, groups=groups, networks=[stored.architecture for stored in networks], notes=notes), networks


def assemble(plan: Plan, chunks: Iterable[EncodedChunk], spool_folder: str | None = None) -> EncodedRaster:
    """`chunks` are all of the plan's, in order."""
    raster = plan.header.raster
    spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=spool_folder)  # noqa: SIM115  # EncodedRaster closes it.
    lengths = []
    fingerprints = []
    content_checksum = 0
    plane_errors = [ErrorStats()] * raster.planes
    walked = set()
    for number, chunk in enumerate(chunks):
        spool.write(chunk.data)
        lengths.append(len(chunk.data))
        fingerprints.append(chunk.fingerprint)
        content_checksum = zlib.crc32(chunk.data[-CRC_BYTES:], content_checksum)
        _, group = plan.layout.locate(number)
        for plane, errors, used_network in zip(plan.layout.planes_of[group], chunk.errors, chunk.walked, strict=True):
            plane_errors[plane] += errors
            if used_network:
                walked.add(plane)
    errors = sum((errors for plane, errors in enumerate(plane_errors) if not raster.is_exact(plane)), ErrorStats())
    header, networks = _final_header(plan, _with_errors(plan, errors), plane_errors, walked)
    front = Front(
        version=VERSION,
        header=header,
        networks=[pack_network(stored) for stored in networks],
        frequencies=plan.frequencies,
        chunk_lengths=np.array(lengths),
        content_checksum=content_checksum.to_bytes(CRC_BYTES, "little"),
    )
    packed = pack_front(front)
    return EncodedRaster(packed, spool, fingerprints, len(packed) + sum(lengths), errors, header.notes)

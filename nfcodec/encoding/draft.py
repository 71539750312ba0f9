"""One pass over the source: every chunk, spooled, with its errors; then the checked file."""

import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from nfcodec.container.file import CRC_BYTES, Container, pack_front, seal_chunk
from nfcodec.container.header import Architecture, Header, brief
from nfcodec.container.tiling import Tiling
from nfcodec.encoding.flats import HALO
from nfcodec.encoding.records import Record
from nfcodec.encoding.settings import Settings
from nfcodec.encoding.tally import Tally
from nfcodec.errors import NfzError
from nfcodec.network.weights import StoredNetwork, pack_network
from nfcodec.parallel import Progress, ordered_map, reported
from nfcodec.rasters.metadata import area_weights
from nfcodec.rasters.source import Source
from nfcodec.rasters.streaming import Job, read_tiles
from nfcodec.reading.chunks import ChunkDecoder

SPOOL_BYTES = 2**25


@dataclass
class Context:
    """What stays the same through one file's encoding."""

    source: Source
    settings: Settings
    progress: Progress
    spool_folder: str | None = None

    def __post_init__(self) -> None:
        by_area = area_weights(self.source.raster)
        self.geographic = by_area is not None
        self.row_weights = by_area or (lambda box: np.ones(box.shape[0]))
        self.byte_budget = self.settings.byte_budget(self.source.raster.raw_bytes)


@dataclass
class Plan:
    header: Header  # Its planes' ranges, its networks and its errors are filled in by the pass.
    encode: Callable[[Job, Tiling], list[Record]]
    networks: list[StoredNetwork] = field(default_factory=list)
    frequencies: bytes = b""


def read_jobs(source: Source, tiling: Tiling) -> Iterator[Job]:
    """In the order of the chunks."""
    return read_tiles(source.raster, tiling, tiling.planes_of, source.read, HALO)


def _fingerprint(planes: list[np.ndarray]) -> list[int]:
    return [zlib.crc32(np.ascontiguousarray(cells).data) for cells in planes]


class Draft:
    def __init__(self, context: Context, plan: Plan) -> None:
        self._context, self._plan, self._tiling = context, plan, Tiling(plan.header)
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=context.spool_folder)  # noqa: SIM115
        self._fingerprints, lengths = [], []
        content_checksum = 0
        raster = plan.header.raster
        tallies, modelled = [Tally()] * raster.planes, set()
        results = ordered_map(self._encode, read_jobs(context.source, self._tiling), context.settings.threads)
        for group, chunk, fingerprint, outcomes in reported(results, "encoding", self._tiling.chunks, context.progress):
            self._spool.write(chunk)
            lengths.append(len(chunk))
            content_checksum = zlib.crc32(chunk[-CRC_BYTES:], content_checksum)
            self._fingerprints.append(fingerprint)
            for plane, (tally, used_network) in zip(self._tiling.planes_of[group], outcomes, strict=True):
                tallies[plane] += tally
                modelled |= {plane} if used_network else set()
        self.errors = sum(
            (tallies[plane] for plane in range(raster.data_planes) if not raster.is_exact(plane)), Tally()
        )
        header, networks = self._final_header(tallies, modelled)
        weights = [pack_network(network) for network in networks]
        self._front = pack_front(header, weights, plan.frequencies, lengths, content_checksum)
        self.size, self.notes = len(self._front) + sum(lengths), header.notes

    def __del__(self) -> None:
        self._spool.close()

    def _encode(self, job: Job) -> tuple[int, bytes, list[int], list[tuple[Tally, bool]]]:
        records, box = self._plan.encode(job, self._tiling), self._tiling.box(job.tile)
        decoded, outcomes = [record.decoded[: box.shape[0], : box.shape[1]] for record in records], []
        for piece, cells, record in zip(job.pieces, decoded, records, strict=True):
            own = piece.crop(box.within(job.around))
            outcomes.append(
                (Tally.of(own.cells, cells, own.usable(), self._context.row_weights(box)), record.used_network)
            )
        chunk = seal_chunk(self._tiling.chunk(job.tile, job.group), b"".join(record.data for record in records))
        return job.group, chunk, _fingerprint(decoded), outcomes

    def _final_header(self, tallies: list[Tally], modelled: set[int]) -> tuple[Header, list[StoredNetwork]]:
        """Networks that no tile used are left out."""
        header, planes, settings = self._plan.header, self._plan.header.planes, self._context.settings
        kept = [0] if settings.is_field else sorted({planes[plane].network or 0 for plane in modelled})
        planes = [
            replace(
                plane,
                network=kept.index(plane.network) if number in modelled and plane.network is not None else None,
                range=(tally.low, tally.high) if tally.cells else None,
                holes=tally.holes,
            )
            for number, (plane, tally) in enumerate(zip(planes, tallies, strict=True))
        ]
        networks, parts = [self._plan.networks[number] for number in kept], header.raster.parts
        notes = replace(
            header.notes,
            preset=settings.preset,
            bound=settings.max_error,
            variable=settings.variable,
            sea_level=settings.sea_level,
            declared_nodata=settings.nodata is not None,
            lossless=self.errors.identical,
            rmse=brief(self.errors.rmse * parts**0.5),
            max_error=min(self.errors.max_error * parts**0.5, sys.float_info.max),
            weighted_rmse=brief(self.errors.weighted_rmse * parts**0.5) if self._context.geographic else None,
            rounding=header.notes.rounding if networks else {},
        )
        groups = [
            replace(group, planes=planes[own.start : own.stop])
            for group, own in zip(header.groups, self._tiling.planes_of, strict=True)
        ]
        shapes = [
            Architecture(activation=n.network.activation, weights=n.format, sizes=n.network.sizes) for n in networks
        ]
        return replace(header, groups=groups, networks=shapes, notes=notes), networks

    def write(self, file: BinaryIO) -> None:
        """Write the file, then decode all of it and compare that with what the errors were measured on."""
        file.write(self._front)
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)
        file.flush()
        decoder, groups = ChunkDecoder(Container(file)), len(self._tiling.planes_of)
        found = ordered_map(
            lambda chunk: _fingerprint(decoder.decode(*divmod(chunk, groups))),
            range(self._tiling.chunks),
            self._context.settings.threads,
        )
        if list(reported(found, "checking", self._tiling.chunks, self._context.progress)) != self._fingerprints:
            raise NfzError("the encoded file does not decode to what was encoded; nothing was written")

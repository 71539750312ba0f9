"""What stays the same through one file's encoding."""

import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from nfcodec.encoder.assembly import EncodedRaster, assemble, content_checksum
from nfcodec.encoder.chunks import EncodedChunk, encode_chunk
from nfcodec.encoder.multiscale.overviews import encode_overviews
from nfcodec.encoder.options import Options, byte_budget, is_field
from nfcodec.encoder.overview_cells import MIN_CELLS, overview_rasters
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import read_chunks
from nfcodec.format.container import CRC_BYTES
from nfcodec.format.header import Notes, Raster
from nfcodec.format.limits import WeightFormat
from nfcodec.runtime.progress import Progress, no_progress, reported
from nfcodec.runtime.threads import ordered_map, thread_count

PLANES_AHEAD = 8  # For each thread.


class EncodingJob:
    def __init__(
        self, source: Source, options: Options, progress: Progress = no_progress, spool_folder: str | None = None
    ) -> None:
        """`options` have been through `check_options`."""
        self.source = source
        self.raster = source.raster
        self.options = options
        self.progress = progress
        self.threads = thread_count(options["threads"])
        self.byte_budget = byte_budget(options, source.raster.raw_bytes)
        self.weight_format: WeightFormat = options["weights"] or ("float16" if is_field(options) else "int8")
        self.spool_folder = spool_folder
        self._encoded: weakref.WeakKeyDictionary[Plan, EncodedRaster] = weakref.WeakKeyDictionary()

    def notes(self, **measured: Any) -> Notes:
        options = self.options
        return Notes(
            preset=options["preset"],
            bound=options["max_error"],
            variable=options["variable"],
            sea_level=options["sea_level"],
            declared_nodata=options["nodata"] is not None,
            assigned_crs=options["assign_crs"] is not None,
            **measured,
        )

    def overview_rasters(self) -> list[Raster]:
        choice = self.options["overviews"]
        wanted = choice == "yes" or (choice == "auto" and self.raster.width * self.raster.height > MIN_CELLS)
        return overview_rasters(self.raster) if wanted else []

    def _encode_here(self, source: Source, plan: Plan) -> Iterator[EncodedChunk]:
        ahead = max(PLANES_AHEAD // max(map(len, plan.layout.planes_of)), 2)
        return ordered_map(partial(encode_chunk, plan), read_chunks(source, plan.layout), self.threads, ahead)

    def chunks(self, plan: Plan) -> Iterator[EncodedChunk]:
        """The source's, in order."""
        return self._encode_here(self.source, plan)

    def _encode_overview(self, source: Source, plan: Plan) -> EncodedRaster:
        return assemble(plan, self._encode_here(source, plan), self.spool_folder)

    def complete(self, encoded: EncodedRaster) -> EncodedRaster:
        """Add the attachments and the overviews."""
        encoded.attachments = self.source.attachments
        checksum = int.from_bytes(encoded.front.content_checksum, "little")
        for attachment in encoded.attachments:
            checksum = content_checksum(attachment, checksum)
        encoded.front = replace(encoded.front, content_checksum=checksum.to_bytes(CRC_BYTES, "little"))
        if sources := list(encoded.overview_sources):
            encoded.overviews = encode_overviews(
                encoded, sources, self.options["overviews"] == "yes", self._encode_overview
            )
            encoded.overview_sources = ()
        return encoded

    def encode(self, plan: Plan) -> EncodedRaster:
        """One pass over the source. The result lasts as long as the plan, so a plan that was tried costs no second."""
        if plan not in self._encoded:
            chunks = reported(self.chunks(plan), "encoding", plan.layout.chunks, self.progress)
            self._encoded[plan] = self.complete(assemble(plan, chunks, self.spool_folder))
        return self._encoded[plan]

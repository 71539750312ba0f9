"""What stays the same through one file's encoding."""

import weakref
from functools import partial
from typing import Any

from nfcodec.encoder.assembly import EncodedRaster, assemble
from nfcodec.encoder.chunks import encode_chunk
from nfcodec.encoder.options import Options, byte_budget, is_field
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import read_chunks
from nfcodec.format.header import Notes
from nfcodec.format.limits import WeightFormat
from nfcodec.runtime.progress import Progress, no_progress, reported
from nfcodec.runtime.threads import ordered_map, thread_count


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
        self._spool_folder = spool_folder
        self._encoded: weakref.WeakKeyDictionary[Plan, EncodedRaster] = weakref.WeakKeyDictionary()

    def notes(self, **measured: Any) -> Notes:
        options = self.options
        return Notes(
            preset=options["preset"],
            bound=options["max_error"],
            variable=options["variable"],
            sea_level=options["sea_level"],
            declared_nodata=options["nodata"] is not None,
            **measured,
        )

    def encode(self, plan: Plan) -> EncodedRaster:
        """One pass over the source. The result lasts as long as the plan, so a plan that was tried costs no second."""
        if plan not in self._encoded:
            chunks = ordered_map(partial(encode_chunk, plan), read_chunks(self.source, plan.layout), self.threads)
            chunks = reported(chunks, "encoding", plan.layout.chunks, self.progress)
            self._encoded[plan] = assemble(plan, chunks, self._spool_folder)
        return self._encoded[plan]

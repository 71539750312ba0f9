"""One file's encoding on an executor. Workers read, encode and check the chunks; the client only joins them."""

import itertools
from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np
from msgspec.structs import replace

from nfcodec.encoder.assembly import DOES_NOT_DECODE, EncodedRaster
from nfcodec.encoder.chunks import EncodedChunk, encode_chunk, fingerprint
from nfcodec.encoder.flat_areas import MARGIN_CELLS
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.options import Options, is_field
from nfcodec.encoder.pipeline import plan
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.source import Source
from nfcodec.encoder.streaming import Batch, batches, read_batch
from nfcodec.errors import NfzError
from nfcodec.format.chunks import Model, decode_chunk
from nfcodec.format.container import VERSION, Front, unseal_chunk
from nfcodec.format.header import Field
from nfcodec.format.network.weights import pack_network
from nfcodec.runtime.cluster import remote_call, remote_map
from nfcodec.runtime.progress import Progress

TASK_BYTES = 2**23


def _plan(source: Source, options: Options) -> Plan:
    with source.opened() as opened, np.errstate(all="warn", under="ignore"):
        return plan(EncodingJob(opened, options))


def _model(planned: Plan) -> Model:
    """The file's own header follows only from all chunks, but differs in nothing that a chunk's cells depend on."""
    used = {plane.network for plane in planned.header.planes} - {None}
    networks = planned.networks if used or isinstance(planned.header.model, Field) else []
    header = replace(planned.header, networks=[stored.architecture for stored in networks])
    return Model(Front(VERSION, header, list(map(pack_network, networks)), planned.frequencies, np.zeros(0), b""))


def _encode_batch(source: Source, planned: Plan, batch: Batch) -> list[EncodedChunk]:
    layout = planned.layout
    model = _model(planned)
    chunks = []
    with source.opened() as opened, np.errstate(all="warn", under="ignore"):
        for cells in read_batch(batch, layout, layout.planes_of, opened.read, MARGIN_CELLS):
            chunks.append(chunk := encode_chunk(planned, cells))
            number = layout.chunk(cells.tile, cells.group)
            if fingerprint(decode_chunk(model, unseal_chunk(number, chunk.data), number)) != chunk.fingerprint:
                raise NfzError(DOES_NOT_DECODE)
    return chunks


class ClusterJob(EncodingJob):
    """`source` can be pickled."""

    def __init__(
        self, source: Source, options: Options, progress: Progress, spool_folder: str, executor: Executor
    ) -> None:
        super().__init__(source, options, progress, spool_folder)
        self._executor = executor

    def plan(self) -> Plan:
        options = self.options
        if is_field(options) or options["rmse"] or self.byte_budget:  # These need whole passes to find their step.
            return plan(self)
        return remote_call(self._executor, _plan, (self.source, options), self.source.name)

    def chunks(self, planned: Plan) -> Iterator[EncodedChunk]:
        parts = ((batch,) for batch in batches(self.raster, planned.layout, planned.layout.planes_of, TASK_BYTES))
        results = remote_map(self._executor, _encode_batch, (self.source, planned), parts, self.source.name)
        return itertools.chain.from_iterable(results)

    def complete(self, encoded: EncodedRaster) -> EncodedRaster:
        encoded.is_checked = True
        return super().complete(encoded)

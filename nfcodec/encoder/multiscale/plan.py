"""The Plan of a multiscale file."""

from dataclasses import dataclass
from functools import cached_property

from nfcodec.encoder.exact_planes import exact_plane
from nfcodec.encoder.multiscale.plane_encoder import PlaneEncoder, PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.plan import EncodedPlane, EncodePlane, Plan
from nfcodec.encoder.streaming import ChunkCells
from nfcodec.format.multiscale.walker import Walker, pack_heads
from nfcodec.format.network.forward import PackedNetworks

SMALLEST_NETWORK_BYTES = 500
# Where the sample did better without the model, a tile tries it if it is this much larger than the sample's blocks,
SURPRISE = 1.25
# and keeps it if that saves a tenth.
WORTHWHILE_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class MultiscalePlan(Plan):
    config: QuantizerConfig
    plane_stats: list[PlaneStats | None]  # None for a plane that never gets the model.

    @cached_property
    def _heads(self) -> list[PackedNetworks]:
        return [pack_heads(stored.network) for stored in self.networks]

    def plane_encoder(self, cells: ChunkCells) -> EncodePlane:
        group = self.header.groups[cells.group]
        box, edges = self.layout.coded_box(cells.tile, cells.group)
        inside = box.within(cells.box)

        def with_model(position: int, stats: PlaneStats, walker: Walker) -> EncodedPlane:
            encoder = PlaneEncoder(cells.planes[position], inside, self.config, stats, edges, group.seam_step)
            return encoder.encode(walker, self._heads[group.planes[position].network or 0])

        def encode(position: int, walker: Walker) -> EncodedPlane:
            stats = self.plane_stats[self.layout.planes_of[cells.group][position]]
            if stats is not None and stats.exact_bytes_per_cell is None:
                return with_model(position, stats, walker)
            exact = exact_plane(cells.planes[position].cells[inside])
            size = len(exact.record)
            if stats is None or size < SMALLEST_NETWORK_BYTES:
                return exact
            lossy = self.config.target.nominal_step(exact.decoded.dtype) > 0
            if not lossy and size <= SURPRISE * (stats.exact_bytes_per_cell or 0) * exact.decoded.size:
                return exact
            modelled = with_model(position, stats, walker)
            return modelled if len(modelled.record) + SMALLEST_NETWORK_BYTES < WORTHWHILE_SHARE * size else exact

        return encode

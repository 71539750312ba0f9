"""The Plan of a multiscale file."""

from dataclasses import dataclass, replace
from functools import cached_property

from nfcodec.encoder.exact_planes import exact_plane
from nfcodec.encoder.multiscale.plane_encoder import EVERYTHING, PlaneEncoder, PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.multiscale.references import FittingWalker
from nfcodec.encoder.plan import EncodedPlane, EncodedPlanes, Plan
from nfcodec.encoder.repeats import find_repeats, reduced
from nfcodec.encoder.streaming import ChunkCells
from nfcodec.format.chunks import code_planes
from nfcodec.format.multiscale.heads import Heads, pack_heads
from nfcodec.format.tiling import Edges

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
    def _heads(self) -> list[Heads]:
        return [pack_heads(stored.network, stored.fixed_point) for stored in self.networks]

    def encode_planes(self, cells: ChunkCells) -> EncodedPlanes:
        group = self.header.groups[cells.group]
        box, edges = self.layout.coded_box(cells.tile, cells.group)
        planes = cells.planes
        outer = cells.box
        if self.header.transposed:
            box, outer, edges = box.transposed(), outer.transposed(), edges.transposed()
            planes = [plane.transposed() for plane in planes]
        inside = box.within(outer)
        own_cells = [plane.crop(inside) for plane in planes]
        group_stats = [self.plane_stats[plane] for plane in self.layout.planes_of[cells.group]]
        is_modelled = any(stats and stats.exact_bytes_per_cell is None for stats in group_stats)
        step = self.config.target.nominal_step(planes[0].cells.dtype)
        if repeats := find_repeats(own_cells, step, may_link=is_modelled):
            planes = [reduced(plane, repeats) for plane in own_cells]
            inside = EVERYTHING
            edges = Edges()

        def with_model(position: int, stats: PlaneStats, walker: FittingWalker) -> EncodedPlane:
            described = group.planes[position]
            encoder = PlaneEncoder(
                planes[position], inside, self.config, stats, described.chained, edges, group.seam_step
            )
            return encoder.encode(walker, self._heads[described.network or 0])

        def encode(position: int, walker: FittingWalker) -> EncodedPlane:
            stats = group_stats[position]
            if stats is not None and stats.exact_bytes_per_cell is None:
                return with_model(position, stats, walker)
            exact = exact_plane(planes[position].cells[inside])
            if stats is None or (size := exact.size) < SMALLEST_NETWORK_BYTES:
                return exact
            if not step and size <= SURPRISE * (stats.exact_bytes_per_cell or 0) * exact.decoded.size:
                return exact
            modelled = with_model(position, stats, walker)
            return modelled if modelled.size + SMALLEST_NETWORK_BYTES < WORTHWHILE_SHARE * size else exact

        shape = repeats.shape if repeats else box.shape
        walker = FittingWalker(shape, len(planes) * group.is_chain, repeats.originals if repeats else None)
        encoded = code_planes(walker, range(len(planes)), encode)
        if repeats and not any(plane.walked for plane in encoded):
            repeats = replace(repeats, links=None)
        return EncodedPlanes(encoded, repeats)

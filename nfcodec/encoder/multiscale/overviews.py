"""Encodes a file's overviews within their share of its size."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nfcodec.encoder.assembly import EncodedRaster
from nfcodec.encoder.layout import Layout, choose_layout
from nfcodec.encoder.multiscale.plan import MultiscalePlan
from nfcodec.encoder.multiscale.plane_encoder import PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import ErrorTarget, QuantizerConfig, configs_for
from nfcodec.encoder.multiscale.starting_weights import SHAPES, starting_network
from nfcodec.encoder.multiscale.trials import is_chained
from nfcodec.encoder.plan import Plan
from nfcodec.encoder.source import Source
from nfcodec.encoder.weight_rounding import round_network, with_fastest_arithmetic
from nfcodec.format.container import Front, pack_front
from nfcodec.format.header import Group, Header, Notes, Plane, round_to_digits
from nfcodec.format.multiscale.heads import HEADS
from nfcodec.format.network.weights import StoredNetwork, unpack_network

MAX_SHARE = 0.05  # Of the whole file.
# A network for any scale predicts an overview better than the file's own, which is worth its bytes from here on.
MIN_BYTES_FOR_NETWORKS = 20_000
LOOSEST_BOUND = 1 / 32  # Of the raster's range. Beyond it, the finest overview is left out instead.
SECTION_BYTES = 4


class _Encoder:
    def __init__(self, base: EncodedRaster, encode: Callable[[Source, Plan], EncodedRaster]) -> None:
        self._front: Front = base.front
        self._encode = encode
        self.budget = base.size * MAX_SHARE / (1 - MAX_SHARE)
        header = base.front.header
        self._modelled = {at: plane for at, plane in enumerate(header.planes) if not header.raster.is_exact(at)}
        self._shares_networks = self.budget < MIN_BYTES_FOR_NETWORKS and all(
            plane.network is not None and not plane.guides for plane in self._modelled.values()
        )
        ranges = [plane.range[1] - plane.range[0] for plane in self._modelled.values() if plane.range]
        self.extent = min(max(ranges, default=0.0), 1e300)

    def _networks(self, layout: Layout) -> tuple[list[StoredNetwork], list[Group]]:
        header = self._front.header
        if self._shares_networks:
            pairs = zip(self._front.networks, header.networks, strict=True)
            networks = [
                StoredNetwork(unpack_network(data, shape, HEADS), shape.weights, fixed_point=shape.fixed_point)
                for data, shape in pairs
            ]
            return networks, [
                Group([Plane(p.network, chained=p.chained) for p in group.planes]) for group in header.groups
            ]
        hidden = SHAPES[2 if self.budget >= MIN_BYTES_FOR_NETWORKS else 0]
        kinds = [[is_chained(at, len(group)) for at in range(len(group))] for group in layout.groups]
        groups = [Group([Plane(int(chained), chained=chained) for chained in group]) for group in kinds]
        rounded = [round_network(starting_network(hidden, chained), "int8") for chained in (False, True)]
        return list(map(with_fastest_arithmetic, rounded)), groups

    def encode(self, source: Source, bound: float) -> EncodedRaster:
        raster = source.raster
        dtype = raster.plane_type(0)
        layout = choose_layout(raster)
        networks, groups = self._networks(layout)
        plain = QuantizerConfig(ErrorTarget(bound), self._front.header.notes.sea_level)
        bits = 8 * self.budget / raster.cells
        config = replace(
            configs_for(plain, bits, 0.0, self.extent, plain.target.nominal_step(dtype))[0], seam_narrowing=0.0
        )
        stats = PlaneStats(None, np.zeros(0))
        plane_stats = [stats if plane in self._modelled else None for plane in range(raster.planes)]
        tile = self._front.header.tile if self._shares_networks else layout.tile
        header = Header(raster, groups, config.model, Notes(), tile, transposed=self._front.header.transposed)
        plan = MultiscalePlan(header, networks, b"", config, plane_stats, borrows_networks=self._shares_networks)
        return self._encode(source, plan)


def _first_bound(header: Header, extent: float) -> float:
    notes = header.notes
    if header.raster.plane_type(0).kind == "f" and notes.lossless:
        return extent * 2.0**-20  # Means have more digits than their cells, and those say nothing.
    return 0.0 if notes.lossless else notes.bound or 2 * notes.rmse


def _size(overviews: list[EncodedRaster]) -> int:
    return sum(len(pack_front(overview.front)) + overview.chunk_bytes + SECTION_BYTES for overview in overviews)


def encode_overviews(
    base: EncodedRaster, sources: list[Source], required: bool, encode: Callable[[Source, Plan], EncodedRaster]
) -> list[EncodedRaster]:
    """At the file's own bound if they fit, or else at a looser one. If even that is too large, the finest are left out.

    Where none would be left, `required` ones are kept whatever their share.
    """
    encoder = _Encoder(base, encode)
    tightest = _first_bound(base.front.header, encoder.extent)
    floor = 0.0 if base.front.header.raster.plane_type(0).kind == "f" else 1.0
    for first in range(len(sources)):
        bound = tightest
        while True:
            # Each coarser overview has a quarter of the cells, and so can afford half the error.
            bounds = [max(round_to_digits(bound / 2**number, 2), tightest) for number in range(len(sources) - first)]
            overviews = list(map(encoder.encode, sources[first:], bounds))
            size = _size(overviews)
            if size <= encoder.budget:
                return overviews
            # A bit more for each cell halves the error, and at low rates the size goes with the bound.
            excess_bits = 8 * (size - encoder.budget) / sum(source.raster.cells for source in sources[first:])
            factor = max(2 ** min(excess_bits, 16), min(size / encoder.budget, 2), 1.15)
            looser = min(max(bound * factor, bound + floor), encoder.extent * LOOSEST_BOUND)
            if looser <= bound:
                break
            bound = looser
    return [encoder.encode(source, tightest) for source in sources] if required else []

"""Encodes one plane of one tile with the multiscale model."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nfcodec.encoder.error_stats import error_limit, misses
from nfcodec.encoder.exact_planes import exact_plane, raw_plane
from nfcodec.encoder.multiscale.prefilter import prefilter, prefilter_seams
from nfcodec.encoder.multiscale.quantizer_config import QuantizerConfig
from nfcodec.encoder.multiscale.references import FittingWalker
from nfcodec.encoder.multiscale.scalings import choose_scaling, core_range
from nfcodec.encoder.plan import EncodedPlane
from nfcodec.encoder.zoning import multiscale_zones, with_round_bounds
from nfcodec.format.multiscale.buffers import WalkPlane
from nfcodec.format.multiscale.chain import Reference
from nfcodec.format.multiscale.heads import Heads
from nfcodec.format.multiscale.plane import bin_widths, prepare_plane
from nfcodec.format.multiscale.scaling import FloatBits, Scaling
from nfcodec.format.multiscale.seams import Seams, encode_seams
from nfcodec.format.multiscale.walker import Sampling, SourceLevels
from nfcodec.format.patches import Patches
from nfcodec.format.records import MultiscalePart, ZonedRecord, has_seams
from nfcodec.format.repeats import copy_originals
from nfcodec.format.tiling import Edges
from nfcodec.format.zones import CODED, HOLE, Zones
from nfcodec.raster.masked_cells import MaskedCells

NO_EDGES = Edges()
NO_ADJUSTMENTS = np.zeros((0, 0), np.float32)
EVERYTHING = (slice(None), slice(None))
# A record this near the cells' raw size may be noise, which Zstandard stores better.
NOISE_SHARE = 0.8
PARAMETER_BYTES = 20


@dataclass(frozen=True)
class PlaneStats:
    """What a sample showed about one plane."""

    lattice: Fraction | None
    flat_values: np.ndarray  # Values that fill large areas, such as the sea's.
    near_spacing: float = 0.0  # That of a lattice that its values lie near.
    repetitive: bool = False  # Zstandard comes close to the model.
    # The sampled part was smaller without the model, and took at most this much.
    exact_bytes_per_cell: float | None = None


class PlaneEncoder:
    """Does all the work that does not depend on the network once, since training encodes a plane many times."""

    def __init__(
        self,
        surroundings: MaskedCells,
        inside: tuple[slice, slice],
        config: QuantizerConfig,
        stats: PlaneStats,
        chained: bool,
        edges: Edges = NO_EDGES,
        seam_step: float = 0.0,
    ) -> None:
        self._cells = np.ascontiguousarray(surroundings.cells[inside])
        self._config = config
        self._stats = stats
        self._chained = chained
        self._reference: Reference | None = None
        self.coded_cells = 0
        step = config.target.nominal_step(self._cells.dtype)
        self._zones = multiscale_zones(surroundings, inside, step, config.sea_level, stats.flat_values)
        if self._zones is None or not self._zones.any_coded:
            return
        roles = self._zones.cell_roles()
        self._zones, values = self._without_outliers(self._zones, roles, step)
        span = self._zones.coded_range()
        self._scaling, tolerance = choose_scaling(values, span, config.target, stats.lattice, stats.near_spacing)
        if chained and values.dtype.kind == "f" and not self._scaling.levels_per_bin:
            self._zones = with_round_bounds(self._zones, self._scaling.unit)
            span = self._zones.coded_range()
            self._scaling = Scaling(span, self._scaling.multiplier)
        if not self._scaling.in_range:
            self._zones = None
            return
        self.coded_cells = len(values)
        self.lossless = self._scaling.lossless
        source = self._scaling.levels(self._modelled)
        adjustments = NO_ADJUSTMENTS
        first_level = source[0, 0] if roles[0, 0] == CODED else self._scaling.levels(values[:1])[0]
        self._first_level = max(round(first_level), 0)
        self._packed_seams: bytes | None = None
        self._seams: Seams | None = None
        if has_seams(self._scaling, edges):
            slack = config.seam_smoothing * (step - seam_step) / 2
            lines = prefilter_seams(surroundings, inside, roles != HOLE, edges, slack)
            lines = lines.clip(*span) if len(self._outliers) else lines
            self._packed_seams, self._seams = encode_seams(lines, roles.shape, edges, seam_step)
        if len(config.model.narrowing) > 1 and not self.lossless:
            holes = roles == HOLE if HOLE in self._zones.roles else None
            adjustments = prefilter(source, holes, bin_widths(config.model, self._scaling))
        self._levels = SourceLevels(source, adjustments, tolerance, config.dead_zone)

    def _without_outliers(self, zones: Zones, roles: np.ndarray, step: float) -> tuple[Zones, np.ndarray]:
        """The zones and the coded values. A few cells that are out of the model's reach are left to patches."""
        cells = self._modelled = self._cells
        values = cells[roles == CODED] if any(zones.roles.tobytes()) else cells.ravel()
        self._outliers = np.zeros(0, np.int64)
        if not step or (core := core_range(values, zones.coded_range(), step)) is None:
            return zones, values
        self._outliers = np.flatnonzero((roles == CODED) & ((cells < core[0]) | (cells > core[1])))
        self._modelled = cells.copy()
        self._modelled.put(self._outliers, cells.take(self._outliers).clip(*core))
        return zones.narrowed(core), values.clip(*core)

    def _new_plane(self, zones: Zones, walker: FittingWalker) -> WalkPlane:
        model = self._config.model
        plane = prepare_plane(zones, self._scaling, model, self._first_level, self._seams, walker.originals)
        if self._chained and self._reference is None:
            self._reference = walker.fit(self._levels.source, plane.roles, float(plane.bin_widths[0]))
        return plane

    def gather(self, walker: FittingWalker, heads: Heads, sampling: Sampling) -> np.ndarray:
        """Training samples."""
        assert self._zones is not None
        plane = self._new_plane(self._zones, walker)
        return walker.gather(plane, heads, self._reference, self._levels, sampling)

    def _patches(self, decoded: np.ndarray) -> Patches:
        bound = self._config.target.bound
        positions = self._outliers
        if bound is not None:
            missed = misses(self._cells, decoded, error_limit(bound, decoded.dtype))
            positions = np.union1d(missed, positions) if len(positions) else missed
        return Patches(positions, self._cells.take(positions))

    def encode(self, walker: FittingWalker, heads: Heads) -> EncodedPlane:
        cells = self._cells
        zones = self._zones
        if zones is None:
            return exact_plane(cells)
        if not self.coded_cells:
            return EncodedPlane(ZonedRecord(zones), cells)
        scaling = self._scaling
        plane = self._new_plane(zones, walker)
        corrections = walker.encode(plane, heads, self._reference, self._levels)
        low_bits = scaling.pack_low_bits(self._modelled, plane.roles == CODED) if scaling.has_low_bits else None
        if isinstance(scaling, FloatBits):
            decoded = self._modelled.copy()
        else:
            found = (
                scaling.cells(plane.levels)
                if low_bits is None
                else scaling.cells_with(plane.levels, plane.roles == CODED, low_bits)
            )
            decoded = copy_originals(zones.confine(found), walker.originals, 0)
        patches = self._patches(decoded)
        patches.apply(decoded)
        part = MultiscalePart(
            scaling, self._first_level, self._reference, self._packed_seams, corrections, low_bits, patches
        )
        walked = EncodedPlane(ZonedRecord(zones, part), decoded, walked=True)
        most_bytes = len(corrections.stream or b"") + len(low_bits or b"") + patches.values.nbytes + PARAMETER_BYTES
        doubtful = self._stats.repetitive or most_bytes > NOISE_SHARE * cells.nbytes
        if doubtful and (raw := raw_plane(cells)).size < walked.size:
            return raw
        return walked

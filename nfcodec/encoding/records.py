"""Encodes one plane of one tile into its record."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from nfcodec.cells.patches import pack_patches
from nfcodec.cells.piece import Piece
from nfcodec.cells.zones import CODED, HOLE, Zones
from nfcodec.container.frames import pack_values
from nfcodec.container.header import Multiscale
from nfcodec.container.tiling import Edges
from nfcodec.container.wire import block, varint
from nfcodec.encoding.aims import choose_aims, seam_aims
from nfcodec.encoding.quantizer import Fidelity, choose_scaling, core_range, limit_for
from nfcodec.encoding.tally import misses
from nfcodec.encoding.zoning import class_zones, multiscale_zones
from nfcodec.entropy.rans import write_stream
from nfcodec.multiscale.buffers import Tile
from nfcodec.multiscale.runner import Walker
from nfcodec.multiscale.scaling import FloatBits
from nfcodec.multiscale.seams import encode_seams
from nfcodec.multiscale.tile import prepare_tile, uses_seams
from nfcodec.network.forward import Program
from nfcodec.reading.chunks import RAW, ZONED

SMALLEST_NETWORK_BYTES = 500


class Record(NamedTuple):
    data: bytes
    decoded: np.ndarray
    used_network: bool = False


def raw_record(cells: np.ndarray, level: int = 9) -> Record:
    return Record(bytes([RAW]) + block(pack_values(cells, level)), cells)


def zones_record(zones: Zones, decoded: np.ndarray) -> Record:
    return Record(bytes([ZONED]) + zones.pack(), decoded, zones.any_coded)


def exact_record(cells: np.ndarray) -> Record:
    """The smaller of the two ways that need no network."""
    if (zones := class_zones(cells)) is None:
        return raw_record(cells)
    classes = zones_record(zones, cells)
    return classes if len(classes.data) < 20 else min(classes, raw_record(cells), key=lambda record: len(record.data))


@dataclass(frozen=True)
class Style:
    """How all multiscale planes of a file are quantized."""

    fidelity: Fidelity
    sea_level: float | None = None
    model: Multiscale = field(default_factory=Multiscale)
    dead_zone: float = 0.0
    seam_narrowing: float = 0.0  # The seams' step over the last pass's; 0 for no seams.
    seam_smoothing: float = 0.0  # The share of the error that the seams' step leaves over, spent on smoothing them.


@dataclass(frozen=True)
class Traits:
    """What a sample showed about one plane."""

    lattice: Fraction | None
    widespread: np.ndarray  # Values that fill large areas, such as the sea's.
    repetitive: bool = False  # Zstandard comes close to the model.
    # The sampled part was smaller without the model, and took at most this much.
    exact_bytes_per_cell: float | None = None


class Prepared:
    """A tile's plane, with all the work done that does not depend on the network."""

    def __init__(
        self,
        surroundings: Piece,
        inside: tuple[slice, slice],
        style: Style,
        traits: Traits,
        edges: Edges = Edges(),  # noqa: B008  # It is immutable.
        seam_step: float = 0.0,
    ) -> None:
        self.cells = cells = np.ascontiguousarray(surroundings.cells[inside])
        self._style, self._traits, self._edges = style, traits, edges
        step = style.fidelity.nominal_step(cells.dtype)
        self._zones = zones = multiscale_zones(surroundings, inside, step, style.sea_level, traits.widespread)
        self.coded_cells = 0
        if zones is None or not zones.any_coded:
            return
        roles = zones.cell_roles()
        values = cells[roles == CODED] if zones.roles.any() else cells.ravel()
        self._modelled = cells
        self._outliers = np.zeros(0, np.int64)
        if step and (core := core_range(values, zones.coded_range(), step)) is not None:
            self._outliers = np.flatnonzero((roles == CODED) & ((cells < core[0]) | (cells > core[1])))
            self._modelled = cells.copy()
            self._modelled.put(self._outliers, cells.take(self._outliers).clip(*core))
            self._zones = zones = zones.narrowed(core)
            values = values.clip(*core)
        self._scaling, self._tolerance = choose_scaling(values, zones.coded_range(), style.fidelity, traits.lattice)
        if not self._scaling.in_range:
            self._zones = None
            return
        self.coded_cells, self.lossless = len(values), self._scaling.width == 1
        self._source = self._aims = self._scaling.levels(self._modelled)
        self._first_level = round(self._source[0, 0] if roles[0, 0] == CODED else self._scaling.levels(values[:1])[0])
        self._seam_block = b""
        self._seams: list[np.ndarray] = []
        if uses_seams(self._scaling, edges):
            slack = style.seam_smoothing * (step - seam_step) / 2
            aims = seam_aims(surroundings, inside, roles != HOLE, edges, slack)
            if len(self._outliers):
                aims = [line.clip(*zones.coded_range()) for line in aims]
            packed, self._seams = encode_seams(aims, seam_step)
            self._seam_block = block(packed)
        if len(style.model.narrowing) > 1 and not self.lossless:
            self._aims = choose_aims(self._source, roles == HOLE, self._new_tile().widths)

    def _new_tile(self) -> Tile:
        assert self._zones is not None
        return prepare_tile(self._zones, self._scaling, self._style.model, self._first_level, self._edges, self._seams)

    def gather(self, walker: Walker, program: Program, rate: float) -> np.ndarray:
        """Training samples."""
        return walker.encode(
            self._new_tile(), program, self._source, self._aims, self._tolerance, self._style.dead_zone, rate
        )[2]

    def encode(self, walker: Walker, program: Program) -> Record:
        cells, zones = self.cells, self._zones
        if zones is None:
            return exact_record(cells)
        if not self.coded_cells:
            return zones_record(zones, cells)
        tile, scaling, bound = self._new_tile(), self._scaling, self._style.fidelity.bound
        codes, indices, _ = walker.encode(
            tile, program, self._source, self._aims, self._tolerance, self._style.dead_zone
        )
        parts = [zones_record(zones, cells).data, scaling.pack(), varint(self._first_level), self._seam_block]
        parts.append(block(write_stream(codes, indices)))
        if isinstance(scaling, FloatBits):
            parts.append(block(scaling.pack_low_bits(self._modelled, tile.roles == CODED)))
            decoded = self._modelled.copy()
        else:
            decoded = zones.confine(scaling.cells(tile.levels))
        patched = np.zeros(0, np.int64) if bound is None else misses(cells, decoded, limit_for(bound, cells.dtype))
        patched = np.union1d(patched, self._outliers) if len(self._outliers) else patched
        decoded.put(patched, cells.take(patched))
        record = Record(b"".join([*parts, pack_patches(cells, patched)]), decoded, True)
        doubtful = self._traits.repetitive or len(record.data) > 0.8 * cells.nbytes
        if doubtful and len((raw := raw_record(cells)).data) < len(record.data):
            walker.forget_band()
            return raw
        return record


def encode_plane(
    surroundings: Piece,
    inside: tuple[slice, slice],
    style: Style,
    traits: Traits | None,
    edges: Edges,
    seam_step: float,
    walker: Walker,
    program: Program | None,
) -> Record:
    """With the model, unless the plane has no `traits` or this tile is smaller without it."""
    cells = surroundings.cells[inside]
    if traits is None or program is None:
        return exact_record(cells)
    if traits.exact_bytes_per_cell is None:
        return Prepared(surroundings, inside, style, traits, edges, seam_step).encode(walker, program)
    exact = exact_record(cells)
    like_the_sample = len(exact.data) <= 1.25 * traits.exact_bytes_per_cell * cells.size
    if len(exact.data) < SMALLEST_NETWORK_BYTES or (like_the_sample and not style.fidelity.nominal_step(cells.dtype)):
        return exact
    modelled = Prepared(surroundings, inside, style, traits, edges, seam_step).encode(walker, program)
    if len(modelled.data) + SMALLEST_NETWORK_BYTES < 0.9 * len(exact.data):
        return modelled
    walker.forget_band()
    return exact

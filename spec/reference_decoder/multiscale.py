"""Section 7: the multiscale model's part of a record, field by field."""

from itertools import accumulate, pairwise

import numpy as np

from .adaptive import IntegerStream
from .chunk import NO_PATCHES, SAME_SCALING, SAME_STREAM, Chunk
from .conventions import InvalidFile, Reader, clamp, require
from .corrections import Corrections
from .grid import Grid
from .header import Architecture, MultiscaleModel, Plane
from .near_lattice import NearLattice
from .networks import read_network
from .scaling import MAX_LEVEL, FloatBits, Linear, read_scaling
from .seams import read_seams, shared_lines
from .walk import Term, Walk
from .zones import CODED, GIVEN, Zones


class Multiscale:
    def __init__(self, settings: MultiscaleModel, architectures: list[Architecture], sections: list[bytes]) -> None:
        self.settings = settings
        self.networks = [
            read_network(section, architecture, skip_rows=4)
            for section, architecture in zip(sections, architectures, strict=True)
        ]

    def decode(
        self, reader: Reader, flags: int, plane: Plane, zones: Zones, chunk: Chunk
    ) -> tuple[np.ndarray, list[Grid]]:
        """The cells, and the walk's grids."""
        if plane.network is None:
            raise InvalidFile("a plane without a network has a coded zone")
        box = chunk.box
        if flags & SAME_STREAM:
            require(chunk.corrections and box.shape[0] * box.shape[1] < 2**14, "a record refers to a missing stream")
        low, high = zones.coded_range()
        source = Reader(chunk.scaling) if flags & SAME_SCALING else reader
        start = source.position
        scaling = read_scaling(source, low, high, chunk.version)
        chunk.scaling = source.data[start : source.position]
        top = scaling.level(high)
        require(top <= MAX_LEVEL, "the top level is too high")
        first_level = reader.varint()
        require(first_level <= MAX_LEVEL, "the first level is too high")

        terms = read_terms(reader, chunk.walks) if plane.chained else None

        roles = zones.roles[zones.labels]
        roles[(roles == CODED) & (chunk.originals != np.arange(roles.size).reshape(roles.shape))] = GIVEN
        coded = roles == CODED
        zone_levels = np.zeros(len(zones.roles))
        for zone in np.flatnonzero(zones.roles == GIVEN):
            zone_levels[zone] = clamp(scaling.level(zones.lows[zone]), -MAX_LEVEL, MAX_LEVEL)
        levels = zone_levels[zones.labels]

        if shared_lines(box) and scaling.width != 1:
            assert isinstance(scaling, Linear)  # The others' width is 1.
            for line, seam_levels in read_seams(reader.block(), box, chunk.seam_step, scaling):
                levels[line] = np.where(coded[line], seam_levels, levels[line])
                roles[line] = np.where(coded[line], GIVEN, roles[line])
        if roles[0, 0] != GIVEN:
            levels[0, 0] = first_level

        if not flags & SAME_STREAM:
            if chunk.corrections:
                chunk.corrections.check_end()
            chunk.corrections = Corrections(reader.block(), chunk.version)
        guides = [*reversed(chunk.walks), None][: plane.guides + plane.chained]
        network = self.networks[plane.network]
        walk = Walk(
            self.settings, network, chunk.corrections, scaling.width, top, roles, levels, guides, terms, chunk.originals
        )
        grids = walk.run()

        cells = np.zeros(box.shape, plane.dtype)  # Confining and copying give the other cells their values.
        if isinstance(scaling, FloatBits):
            cells[coded] = scaling.cells(levels[coded], top, low_bits=reader.block())
        elif isinstance(scaling, NearLattice):
            cells = scaling.cells(levels, coded, low_bits=reader.block())
        else:
            cells[coded] = scaling.cells(levels[coded])
        cells = zones.confine(cells).ravel()[chunk.originals]
        if not flags & NO_PATCHES:
            apply_patches(reader, cells)
        return cells, grids


def read_terms(reader: Reader, walks: list[list[Grid] | None]) -> list[Term]:
    shift, count = divmod(reader.byte(), 16)
    terms = []
    for _ in range(count):
        back, weight = reader.byte() + 1, reader.signed_varint()
        require(back <= len(walks) and abs(weight) <= 2**24, "a reference is out of range")
        terms.append((walks[-back], np.float32(weight * 2.0**-shift)))
    return terms


def apply_patches(reader: Reader, cells: np.ndarray) -> None:
    count = reader.varint()
    if count == 0:
        return
    require(count <= cells.size, "more patches than cells")
    stream = IntegerStream(reader.block())
    positions = list(accumulate(stream.read(0) for _ in range(count)))
    require(all(a < b for a, b in pairwise([-1, *positions, cells.size])), "patch positions must rise within the box")
    cells.flat[positions] = reader.values(cells.dtype, count)

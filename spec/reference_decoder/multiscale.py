"""Section 7: the multiscale model's part of a record, field by field."""

from itertools import accumulate, pairwise

import numpy as np

from .adaptive import IntegerStream
from .container import Box
from .conventions import InvalidFile, Reader, clamp, require
from .corrections import Corrections
from .grid import Grid
from .header import Architecture, MultiscaleModel, Plane
from .networks import read_network
from .scaling import MAX_LEVEL, FloatBits, read_scaling
from .seams import read_seams, shared_lines
from .walk import Walk
from .zones import CODED, GIVEN, Zones


class Multiscale:
    def __init__(self, settings: MultiscaleModel, architectures: list[Architecture], sections: list[bytes]) -> None:
        self.settings = settings
        self.networks = [
            read_network(section, architecture, skip_rows=4)
            for section, architecture in zip(sections, architectures, strict=True)
        ]

    def decode(
        self, reader: Reader, plane: Plane, box: Box, seam_step: float, zones: Zones, guides: list[list[Grid] | None]
    ) -> tuple[np.ndarray, list[Grid]]:
        """The cells, and the walk's grids. A guide is None if its record had no walk."""
        if plane.network is None:
            raise InvalidFile("a plane without a network has a coded zone")
        low, high = zones.coded_range()
        scaling = read_scaling(reader, low, high)
        top = scaling.level(high)
        require(top <= MAX_LEVEL, "the top level is too high")
        first_level = reader.varint()
        require(first_level <= MAX_LEVEL, "the first level is too high")

        roles = zones.roles[zones.labels]
        coded = roles == CODED
        zone_levels = np.zeros(len(zones.roles))
        for zone in np.flatnonzero(zones.roles == GIVEN):
            zone_levels[zone] = clamp(scaling.level(zones.lows[zone]), -MAX_LEVEL, MAX_LEVEL)
        levels = zone_levels[zones.labels]

        if shared_lines(box) and scaling.width != 1:
            assert not isinstance(scaling, FloatBits)  # Its width is 1.
            for line, seam_levels in read_seams(reader.block(), box, seam_step, scaling):
                levels[line] = np.where(coded[line], seam_levels, levels[line])
                roles[line] = np.where(coded[line], GIVEN, roles[line])
        if roles[0, 0] != GIVEN:
            levels[0, 0] = first_level

        corrections = Corrections(reader.block())
        walk = Walk(self.settings, self.networks[plane.network], corrections, scaling.width, top, roles, levels, guides)
        grids = walk.run()
        corrections.check_end()

        cells = np.zeros(box.shape, plane.dtype)  # Confining gives the other cells their values.
        if isinstance(scaling, FloatBits):
            cells[coded] = scaling.cells(levels[coded], top, low_bits=reader.block())
        else:
            cells[coded] = scaling.cells(levels[coded])
        cells = zones.confine(cells)
        apply_patches(reader, cells)
        return cells, grids


def apply_patches(reader: Reader, cells: np.ndarray) -> None:
    count = reader.varint()
    if count == 0:
        return
    require(count <= cells.size, "more patches than cells")
    stream = IntegerStream(reader.block())
    positions = list(accumulate(stream.read(0) for _ in range(count)))
    require(all(a < b for a, b in pairwise([-1, *positions, cells.size])), "patch positions must rise within the box")
    cells.flat[positions] = reader.values(cells.dtype, count)

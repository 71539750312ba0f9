"""Section 7, "The walk" and "From outputs to a level"."""

from dataclasses import dataclass

import numpy as np

from .conventions import clamp, maximum, minimum
from .corrections import Corrections
from .grid import Grid
from .header import MultiscaleModel
from .inputs import CENTRES, MIDPOINTS, Cells, Neighbours, exp, make_inputs
from .networks import Network
from .zones import CODED, GIVEN, HOLE

Term = tuple[list[Grid] | None, np.float32]  # An earlier plane's grids, and their weight.


@dataclass
class Walk:
    settings: MultiscaleModel
    network: Network
    corrections: Corrections
    width: int  # The scaling's.
    top: float
    roles: np.ndarray  # Of each cell of the box.
    levels: np.ndarray  # Likewise. The walk fills in those of the coded cells.
    guides: list[list[Grid] | None]  # In a chain, the plane before.
    terms: list[Term] | None  # None unless the plane is chained.
    originals: np.ndarray

    def reference(self, n: int) -> Grid:
        """All 0 unless the plane is chained."""
        reference = Grid(*on_grid(self.roles, n).shape)
        for grids, weight in self.terms or []:
            if grids is not None:
                reference.contexts += grids[n].contexts * weight
        reference.contexts = np.rint(clamp(reference.contexts, -(2.0**44), 2.0**44) * 4096) * (1 / 4096)
        return reference

    def run(self) -> list[Grid]:
        """Decode every coded cell's level. Returns the grids, from grid 0 up."""
        top_grid = (max(self.roles.shape) - 1).bit_length()
        grids = [Grid(*on_grid(self.roles, n).shape) for n in range(top_grid + 1)]
        self.references = [self.reference(n) for n in range(top_grid + 1)]
        top = grids[top_grid]
        top.contexts[top.inside] = np.float32(self.levels[0, 0]) - self.references[top_grid].contexts[top.inside]
        for n in reversed(range(top_grid)):
            grid, coarser = grids[n], grids[n + 1]
            coarser.relax(on_grid(self.roles, n + 1) == HOLE)
            grid.start_from(coarser)
            guides = [Grid(grid.rows, grid.columns) if guide is None else guide[n] for guide in self.guides]
            even_columns, odd_columns = np.arange(0, grid.columns, 2), np.arange(1, grid.columns, 2)
            for row in range(1, grid.rows, 2):
                self.visit(grid, guides, Cells(n, CENTRES, row, odd_columns))
            for row in range(grid.rows):
                self.visit(grid, guides, Cells(n, MIDPOINTS, row, even_columns if row % 2 else odd_columns))
        if self.terms is not None:
            for grid, reference in zip(grids, self.references, strict=True):
                grid.contexts += reference.contexts
        return grids

    def visit(self, grid: Grid, guides: list[Grid], cells: Cells) -> None:
        roles = on_grid(self.roles, cells.n)[cells.row, cells.columns]
        levels = on_grid(self.levels, cells.n)[cells.row]  # A view, so writing to it changes the box's levels.
        holes, given, coded = (cells.only(roles == role) for role in (HOLE, GIVEN, CODED))
        if holes.columns.size:
            grid.contexts[holes.index()] = Neighbours(grid, holes).base
        reference = self.references[cells.n].contexts
        if coded.columns.size:
            levels[coded.columns], contexts = self.decode_levels(grid, guides, coded)
            grid.contexts[coded.index()] = contexts - reference[coded.index()]
        levels[given.columns] = self.levels.ravel()[on_grid(self.originals, cells.n)[cells.row, given.columns]]
        grid.contexts[given.index()] = levels[given.columns].astype(np.float32) - reference[given.index()]
        if coded.columns.size and self.settings.output_contexts:
            levels[coded.columns] = contexts

    def bin_width(self, cells: Cells) -> np.float32:
        narrowing = self.settings.narrowing
        entry = narrowing[min(2 * cells.n + cells.pass_number, len(narrowing) - 1)]
        return np.float32(entry if self.width == 0 else max(round(entry * self.width), 1))

    def decode_levels(self, grid: Grid, guides: list[Grid], cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The levels and the contexts of coded cells. Their corrections go into the grid."""
        w = self.bin_width(cells)
        inputs = make_inputs(grid, guides, None if self.terms is None else self.references[cells.n], cells, w)
        y = self.network.forward(inputs.x)
        head = 2 * min(cells.n, 1) + cells.pass_number

        prediction = np.rint(clamp(inputs.base + inputs.rough * y[head], 0, np.float32(self.top)) * 4096) * (1 / 4096)
        if self.width == 0:
            centre = prediction
        else:
            h = 0 if w % 2 == 1 else 0.5  # The middle of an even number of lattice points lies between two.
            centre = np.rint(prediction - h) + h
        spread = np.rint(clamp(((inputs.octaves + y[4 + head]) + 5) * 8, 0, 380))
        tail = np.rint(clamp((y[8 + head] + 2) * 2, 0, 14))
        shift = maximum((spread - 53) // 8, 0)
        offset = np.where(shift > 0, 0, np.rint(minimum(abs(prediction - centre) / w, 0.5) * 16))

        choices = np.stack([spread - 8 * shift, tail, offset, shift], axis=1).astype(int).tolist()
        index = np.array([self.corrections.read_index(*choice) for choice in choices], np.int64)
        step = np.where(prediction < centre, -w, w)
        level = centre.astype(np.float64) + index.astype(np.float64) * step.astype(np.float64)

        value = level.astype(np.float32)
        s = exp(spread * 0.125 - 5)
        limit = np.float32(0 if self.width == 1 else self.settings.pull) * w
        context = value - clamp(value - prediction, 0 - limit, limit) / (s * s * 4 + 1)
        grid.corrections[cells.index()] = context - prediction
        return level, context


def on_grid(box: np.ndarray, n: int) -> np.ndarray:
    return box[:: 2**n, :: 2**n]

"""Where tiles, planes and chunks are. Spec: 2, Container."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from nfcodec.format.header import Field, Header

# A range for each of so many planes would take a good part of a small file.
MIN_PLANES_WITH_ONE_RANGE = 24


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Its place in an array that holds `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def grown(self, before: int, after: int) -> "Box":
        return Box(self.top - before, self.left - before, self.bottom + after, self.right + after)

    def transposed(self) -> "Box":
        return Box(self.left, self.top, self.right, self.bottom)

    def clipped(self, outer: "Box") -> "Box":
        top = max(self.top, outer.top)
        left = max(self.left, outer.left)
        return Box(top, left, max(min(self.bottom, outer.bottom), top), max(min(self.right, outer.right), left))

    def blocks(self, rows: int, columns: int) -> Iterator["Box"]:
        """Its parts, cut at multiples of `rows` and `columns`, row by row."""
        if min(self.shape) > 0:
            for top in range(self.top // rows * rows, self.bottom, rows):
                for left in range(self.left // columns * columns, self.right, columns):
                    yield Box(top, left, top + rows, left + columns).clipped(self)


class Edges(NamedTuple):
    """Which of a tile's edges it shares with a neighbour."""

    top: bool = False
    left: bool = False
    bottom: bool = False
    right: bool = False

    def transposed(self) -> "Edges":
        return Edges(self.left, self.top, self.right, self.bottom)


class Tiling:
    """A raster cut into tiles, which are numbered row by row."""

    def __init__(self, height: int, width: int, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.whole = Box(0, 0, height, width)
        self.down = -(-height // shape[0])
        self.across = -(-width // shape[1])
        self.tiles = self.down * self.across

    def tile_at(self, row: int, column: int) -> int:
        return row // self.shape[0] * self.across + column // self.shape[1]

    def box(self, tile: int) -> Box:
        """The cells that a tile gives."""
        top = tile // self.across * self.shape[0]
        left = tile % self.across * self.shape[1]
        return Box(top, left, top + self.shape[0], left + self.shape[1]).clipped(self.whole)

    def name(self, tile: int) -> str:
        box = self.box(tile)
        return f"tile {tile} (rows {box.top}-{box.bottom - 1}, columns {box.left}-{box.right - 1})"


class ChunkLayout(Tiling):
    """A file's tiles, and its planes divided into groups. There is a chunk for each tile and group."""

    def __init__(self, header: Header) -> None:
        super().__init__(header.raster.height, header.raster.width, header.tile)
        self._groups = header.groups
        self._is_field = isinstance(header.model, Field)
        self.chunks = self.tiles * len(header.groups)
        ends = itertools.accumulate((len(group.planes) for group in header.groups), initial=0)
        self.planes_of = [range(start, stop) for start, stop in itertools.pairwise(ends)]
        self.group_of = [number for number, planes in enumerate(self.planes_of) for _ in planes]

    def chunk(self, tile: int, group: int) -> int:
        return tile * len(self._groups) + group

    def locate(self, chunk: int) -> tuple[int, int]:
        """A chunk's tile and group."""
        return divmod(chunk, len(self._groups))

    def may_share_range(self, group: int) -> bool:
        """Whether its planes may have one range for all. A reader that has any cell of one then knows its own."""
        return self.tiles == 1 and len(self.planes_of[group]) >= MIN_PLANES_WITH_ONE_RANGE and not self._is_field

    def coded_box(self, tile: int, group: int) -> tuple[Box, Edges]:
        """The cells that a chunk holds. With seams, they include its neighbours' first row and column."""
        box = self.box(tile)
        if not self._groups[group].seam_step:
            return box, Edges()
        edges = Edges(box.top > 0, box.left > 0, box.bottom < self.whole.bottom, box.right < self.whole.right)
        return box.grown(0, 1).clipped(self.whole), edges

"""A chunk: the planes of one group in one tile. Spec: 2, Container, and 6, Records and zones."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.container import Front
from nfcodec.format.field import FieldSurface
from nfcodec.format.header import Field, Multiscale
from nfcodec.format.multiscale.heads import HEADS, OUTPUTS, Heads, pack_heads
from nfcodec.format.multiscale.plane import decode_plane
from nfcodec.format.multiscale.walker import Walker, input_count
from nfcodec.format.network.description import Network
from nfcodec.format.network.weights import unpack_network
from nfcodec.format.records import RawRecord, RecordParser, may_share_stream
from nfcodec.format.repeats import MARK, Repeats
from nfcodec.format.tiling import ChunkLayout, Edges
from nfcodec.format.validity import cast
from nfcodec.format.wire import Cursor


class CodedPlane(Protocol):
    @property
    def walked(self) -> bool:
        """Whether a decoder will have walked this plane, so that it can guide the next ones."""


Coded = TypeVar("Coded", bound=CodedPlane)
Item = TypeVar("Item")
AnyWalker = TypeVar("AnyWalker", bound=Walker)


def code_planes(walker: AnyWalker, items: Iterable[Item], code: Callable[[Item, AnyWalker], Coded]) -> list[Coded]:
    """The one loop over a chunk's planes, for decoding, encoding and training alike. There is an item for each."""
    planes = []
    for item in items:
        planes.append(code(item, walker))
        walker.finish_plane(planes[-1].walked)
    return planes


class DecodedPlane(NamedTuple):
    cells: np.ndarray
    walked: bool = False


def _networks(front: Front, skips: int) -> list[Network]:
    pairs = zip(front.networks, front.header.networks, strict=True)
    return [unpack_network(data, architecture, skips) for data, architecture in pairs]


def _field_surface(front: Front, field: Field) -> FieldSurface:
    frequencies = np.frombuffer(front.frequencies, "<f2")
    if not np.isfinite(frequencies).all():
        raise FormatError("a frequency is not finite")
    return FieldSurface(field, _networks(front, skips=0)[0], frequencies)


def _multiscale_heads(front: Front) -> list[Heads]:
    found = [(network.sizes[0], network.sizes[-1]) for network in front.header.networks]
    modelled = [plane for plane in front.header.planes if plane.network is not None]
    if {(plane.network, (input_count(plane.guides + plane.chained), OUTPUTS)) for plane in modelled} != set(
        enumerate(found)
    ):
        raise FormatError("a network does not fit its planes")
    pairs = zip(_networks(front, skips=HEADS), front.header.networks, strict=True)
    return [pack_heads(network, architecture.fixed_point) for network, architecture in pairs]


class Model:
    """All that decoding needs besides a chunk's bytes."""

    def __init__(self, front: Front) -> None:
        self.version = front.version
        self.header = front.header
        self.planes = front.header.planes
        self.layout = ChunkLayout(front.header)
        kind = front.header.model
        self.surface = _field_surface(front, kind) if isinstance(kind, Field) else None
        self.heads = _multiscale_heads(front) if isinstance(kind, Multiscale) else []


def decode_chunk(
    model: Model, records: bytes, chunk: int, grid: int = 0, validity_only: bool = False
) -> list[np.ndarray]:
    """Each plane's cells in the chunk's tile, or with `grid` every 2^grid-th row and column of them.

    With `validity_only`, a field's coded cells are just some valid value.
    """
    header = model.header
    tile, group = model.layout.locate(chunk)
    box, edges = model.layout.coded_box(tile, group)
    if header.transposed:
        box, edges = box.transposed(), edges.transposed()
    cursor = Cursor(records)
    repeats = None
    if model.version > 1 and model.surface is None and cursor.peek() == MARK:
        repeats = Repeats.parse(cursor, box.shape)
    shape = repeats.shape if repeats else box.shape
    edges = Edges() if repeats else edges
    parser = RecordParser(cursor, shape, edges, model.version)
    wanted_grid = grid
    # Without its repeated rows and columns, the walk's grids are not the tile's. A shared stream is read whole.
    grid = 0 if (repeats and repeats.has_runs) or may_share_stream(shape) else grid
    field_values = None
    kept = np.s_[:: 2**grid, :: 2**grid]

    def decode(plane: int, walker: Walker) -> DecodedPlane:
        nonlocal field_values
        dtype = header.raster.plane_type(plane)
        network = model.planes[plane].network
        record = parser.parse(dtype, bool(model.heads) and network is not None, model.planes[plane].chained)
        if isinstance(record, RawRecord):
            return DecodedPlane(np.ascontiguousarray(record.cells[kept]))
        zones = record.zones
        if record.multiscale and network is not None and isinstance(header.model, Multiscale):
            seam_step = header.groups[group].seam_step
            cells = decode_plane(
                zones, record.multiscale, header.model, edges, seam_step, walker, model.heads[network], grid
            )
            return DecodedPlane(cells, walked=True)
        zones = zones.thinned(grid)
        if validity_only or not zones.any_coded:
            return DecodedPlane(zones.confine(np.zeros(zones.labels.shape, dtype)))
        if model.surface is None or plane >= header.raster.data_planes:
            raise FormatError("it has coded cells and no network")
        if field_values is None:
            field_values = model.surface.cells(*box)
        return DecodedPlane(zones.confine(cast(field_values[plane][kept], dtype)))

    members = model.layout.planes_of[group]
    walker = Walker(shape, len(members) * header.groups[group].is_chain, repeats.originals if repeats else None)
    planes = [plane.cells for plane in code_planes(walker, members, decode)]
    if not grid:
        walker.check_stream_end()
        planes = list(map(repeats.expand, planes)) if repeats else planes
        planes = [cells[:: 2**wanted_grid, :: 2**wanted_grid] for cells in planes]
    if cursor.remaining:
        raise FormatError("it has bytes past its end")
    rows, columns = (-(-side >> wanted_grid) for side in model.layout.box(tile).shape)
    return [(cells.T.copy() if header.transposed else cells)[:rows, :columns] for cells in planes]

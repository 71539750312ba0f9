"""Section 6: the records of a chunk."""

from math import prod

import numpy as np

from .chunk import SAME_LABELS, SIMILAR_ZONES, Chunk
from .container import Box, Container
from .conventions import InvalidFile, Reader, require, unpack_values
from .field import Field
from .grid import Grid
from .header import FieldModel, Group, Plane
from .multiscale import Multiscale
from .repeats import no_repeats, read_repeats
from .zones import CODED, read_zones

PACKED, ZONED, REPEATS = 0, 1, 3


def read_model(container: Container) -> Field | Multiscale:
    header = container.header
    if isinstance(header.model, FieldModel):
        return Field(header.model, header.networks[0], container.networks[0], container.frequencies)
    return Multiscale(header.model, header.networks, container.networks)


def decode_chunk(records: bytes, version: int, group: Group, box: Box, model: Field | Multiscale) -> list[np.ndarray]:
    """The box's cells in each plane of the group."""
    reader = Reader(records)
    repeats = no_repeats(box.shape)
    if version > 1 and isinstance(model, Multiscale) and records[:1] == bytes([REPEATS]):
        reader.byte()
        repeats = read_repeats(reader, box.shape)
        box = Box(box.top, box.left, repeats.originals.shape, False, False, False, False)
    chunk = Chunk(version, box, group.seam_step, repeats.originals)
    planes = []
    for plane in group.planes:
        cells, grids = decode_record(reader, plane, chunk, model)
        planes.append(repeats.expand(cells))
        chunk.walks.append(grids)
    if chunk.corrections:
        chunk.corrections.check_end()
    require(reader.at_end(), "bytes follow a chunk's records")
    return planes


def decode_record(
    reader: Reader, plane: Plane, chunk: Chunk, model: Field | Multiscale
) -> tuple[np.ndarray, list[Grid] | None]:
    shape = chunk.box.shape
    method = reader.byte()
    if method == PACKED:
        return unpack_values(reader.block(), plane.dtype, prod(shape)).reshape(shape), None
    if method != ZONED and (chunk.version == 1 or method % 4 != ZONED or method >= 128):
        raise InvalidFile(f"unknown kind of record {method}")
    last = chunk.zones
    if method & (SIMILAR_ZONES | SAME_LABELS):
        require(last is not None and last.lows.dtype == plane.dtype, "a record refers to missing zones")
    similar, labelled = (last if method & flag else None for flag in (SIMILAR_ZONES, SAME_LABELS))
    zones = chunk.zones = read_zones(reader, plane.dtype, shape, similar, labelled)
    if CODED not in zones.roles:
        return zones.lows[zones.labels], None
    if isinstance(model, Field):
        return zones.confine(model.cells(plane, chunk.box)), None
    return model.decode(reader, method, plane, zones, chunk)

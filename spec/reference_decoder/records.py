"""Section 6: the records of a chunk."""

from math import prod

import numpy as np

from .container import Box, Container
from .conventions import InvalidFile, Reader, require, unpack_values
from .field import Field
from .grid import Grid
from .header import FieldModel, Group, Plane
from .multiscale import Multiscale
from .zones import CODED, read_zones

PACKED, ZONED = 0, 1


def read_model(container: Container) -> Field | Multiscale:
    header = container.header
    if isinstance(header.model, FieldModel):
        return Field(header.model, header.networks[0], container.networks[0], container.frequencies)
    return Multiscale(header.model, header.networks, container.networks)


def decode_chunk(records: bytes, group: Group, box: Box, model: Field | Multiscale) -> list[np.ndarray]:
    """The box's cells in each plane of the group."""
    reader = Reader(records)
    walks: dict[int, list[Grid]] = {}  # By plane number, for the planes that they guide.
    planes = [decode_record(reader, plane, group, box, model, walks) for plane in group.planes]
    require(reader.at_end(), "bytes follow a chunk's records")
    return planes


def decode_record(
    reader: Reader, plane: Plane, group: Group, box: Box, model: Field | Multiscale, walks: dict[int, list[Grid]]
) -> np.ndarray:
    method = reader.byte()
    if method == PACKED:
        return unpack_values(reader.block(), plane.dtype, prod(box.shape)).reshape(box.shape)
    if method != ZONED:
        raise InvalidFile(f"unknown kind of record {method}")
    zones = read_zones(reader, plane.dtype, box.shape)
    if CODED not in zones.roles:
        return zones.lows[zones.labels]
    if isinstance(model, Field):
        return zones.confine(model.cells(plane, box))
    guides = [walks.get(plane.number - back) for back in range(1, plane.guides + 1)]
    cells, walks[plane.number] = model.decode(reader, plane, box, group.seam_step, zones, guides)
    return cells

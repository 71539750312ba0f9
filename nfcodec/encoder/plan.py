"""A plan says how every chunk of a raster is encoded. It is plain data, so it can be sent to other machines."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nfcodec.encoder.streaming import ChunkCells
from nfcodec.format.header import Header, Raster
from nfcodec.format.network.weights import StoredNetwork
from nfcodec.format.records import Record, record_bytes
from nfcodec.format.repeats import Repeats
from nfcodec.format.tiling import ChunkLayout
from nfcodec.raster.georeferencing import Latitudes


class EncodedPlane(NamedTuple):
    record: Record
    decoded: np.ndarray  # What a decoder will get.
    walked: bool = False  # Whether that takes the multiscale network.

    @property
    def size(self) -> int:
        return record_bytes(self.record)


class EncodedPlanes(NamedTuple):
    """Those of one chunk."""

    planes: list[EncodedPlane]
    repeats: Repeats | None = None


@dataclass(frozen=True, eq=False)
class Plan(ABC):
    header: Header  # Without what only a whole pass can tell: ranges, errors, and which networks were used.
    networks: list[StoredNetwork]
    frequencies: bytes
    overviews: list[Raster] = field(default_factory=list, kw_only=True)
    # Whether it is an overview that uses its file's networks, and so holds none.
    borrows_networks: bool = field(default=False, kw_only=True)

    @cached_property
    def layout(self) -> ChunkLayout:
        return ChunkLayout(self.header)

    @cached_property
    def latitudes(self) -> Latitudes | None:
        return Latitudes.of(self.header.raster)

    @abstractmethod
    def encode_planes(self, cells: ChunkCells) -> EncodedPlanes: ...

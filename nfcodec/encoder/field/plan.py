"""The Plan of a field file."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nfcodec.encoder.exact_planes import exact_plane
from nfcodec.encoder.plan import EncodedPlane, EncodedPlanes, Plan
from nfcodec.encoder.streaming import ChunkCells
from nfcodec.encoder.zoning import field_zones
from nfcodec.format.field import FieldSurface
from nfcodec.format.header import Field
from nfcodec.format.records import ZonedRecord
from nfcodec.format.validity import cast


@dataclass(frozen=True, eq=False)
class FieldPlan(Plan):
    ranges: list[np.ndarray]  # Each data plane's lowest and highest cell.

    @cached_property
    def _surface(self) -> FieldSurface:
        assert isinstance(self.header.model, Field)
        return FieldSurface(self.header.model, self.networks[0].network, np.frombuffer(self.frequencies, "<f2"))

    def encode_planes(self, cells: ChunkCells) -> EncodedPlanes:
        box = self.layout.box(cells.tile)
        planes = self.layout.planes_of[cells.group]
        values = self._surface.cells(*box) if planes.start < len(self.ranges) else np.empty(0)

        def encode(position: int) -> EncodedPlane:
            plane = planes[position]
            source = cells.planes[position].crop(box.within(cells.box))
            is_mask = plane >= len(self.ranges)
            zones = None if is_mask else field_zones(source, self.header.notes.sea_level, self.ranges[plane])
            if zones is None:
                return exact_plane(source.cells)
            return EncodedPlane(ZonedRecord(zones), zones.confine(cast(values[plane], source.cells.dtype)))

        return EncodedPlanes(list(map(encode, range(len(planes)))))

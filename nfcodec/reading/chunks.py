"""Decodes one chunk: the planes of one group in one tile."""

import numpy as np

from nfcodec.cells.validity import cast
from nfcodec.cells.zones import Zones
from nfcodec.container.file import Container
from nfcodec.container.frames import unpack_values
from nfcodec.container.header import Field, Multiscale
from nfcodec.container.wire import Cursor
from nfcodec.errors import FormatError
from nfcodec.field.surface import Surface
from nfcodec.multiscale.buffers import HEADS
from nfcodec.multiscale.runner import OUTPUTS, Walker, compile_heads, input_count
from nfcodec.multiscale.tile import decode_plane
from nfcodec.network.description import Network
from nfcodec.network.weights import unpack_network

RAW, ZONED = range(2)


class ChunkDecoder:
    def __init__(self, container: Container) -> None:
        self.container, self._header, self._tiling = container, container.header, container.tiling
        self._planes = self._header.planes
        self.surface: Surface | None = None
        try:
            self._load_networks()
        except FormatError as error:
            raise FormatError(f"cannot read {container.name}: {error}") from None

    def _load_networks(self) -> None:
        model = self._header.model
        if isinstance(model, Field):
            frequencies = np.frombuffer(self.container.frequencies, "<f2")
            if not np.isfinite(frequencies).all():
                raise FormatError("a frequency is not finite")
            self.surface = Surface(model, self._networks(skips=0)[0], frequencies)
            return
        shapes = [(network.sizes[0], network.sizes[-1]) for network in self._header.networks]
        wanted = {
            (plane.network, (input_count(plane.guides), OUTPUTS)) for plane in self._planes if plane.network is not None
        }
        if wanted != set(enumerate(shapes)):
            raise FormatError("a network does not fit its planes")
        self._programs = [compile_heads(network) for network in self._networks(skips=HEADS)]

    def _networks(self, skips: int) -> list[Network]:
        pairs = zip(self.container.networks, self._header.networks, strict=True)
        return [unpack_network(data, net.activation, net.weights, net.sizes, skips) for data, net in pairs]

    def decode(self, tile: int, group: int, outline: bool = False) -> list[np.ndarray]:
        """Each plane's cells. With `outline`, a field's coded cells are only some valid value."""
        try:
            planes = self._decode(Cursor(self.container.chunk(self._tiling.chunk(tile, group))), tile, group, outline)
        except FormatError as error:
            raise FormatError(f"{self.container.name}: {self._tiling.name(tile)} is damaged: {error}") from None
        rows, columns = self._tiling.box(tile).shape
        return [cells[:rows, :columns] for cells in planes]

    def _decode(self, cursor: Cursor, tile: int, group: int, outline: bool) -> list[np.ndarray]:
        (box, edges), model = self._tiling.coded_box(tile, group), self._header.model
        walker, field_values, planes = Walker(box.shape), None, []
        for plane in self._tiling.planes_of[group]:
            method, dtype, network = cursor.byte(), self._header.raster.plane_type(plane), self._planes[plane].network
            if method == RAW:
                cells = unpack_values(cursor.block(), dtype, box.shape[0] * box.shape[1]).reshape(box.shape)
            elif method != ZONED:
                raise FormatError(f"it uses method {method}, which is unknown here")
            elif not (zones := Zones.unpack(cursor, dtype, box.shape)).any_coded or outline:
                cells = zones.confine(np.zeros(box.shape, dtype))
            elif isinstance(model, Multiscale) and network is not None:
                seam_step = self._header.groups[group].seam_step
                cells = decode_plane(cursor, zones, model, walker, self._programs[network], edges, seam_step)
            elif self.surface and plane < self._header.raster.data_planes:
                if field_values is None:
                    field_values = self.surface.cells(*box)
                cells = zones.confine(cast(field_values[plane], dtype))
            else:
                raise FormatError("it has coded cells and no network")
            planes.append(cells)
            walker.next_band()
        if cursor.remaining:
            raise FormatError("it has bytes past its end")
        return planes

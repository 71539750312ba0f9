"""A tiled TIFF that is never stored: any range of its bytes is made when it is read.

It holds its metadata, a table of its blocks, and then the blocks. Each block gets a slot of a fixed size, so that its
place is known before it is made. Blocks are stored-block Deflate: in an uncompressed TIFF, GDAL's direct I/O would
turn a failed read into zeros.
"""

import bisect
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nfcodec.format.header import Raster
from nfcodec.format.tiling import Box, Tiling
from nfcodec.gdal.geotiff import Validity, block_shape, block_side
from nfcodec.gdal.virtual import directories
from nfcodec.gdal.virtual.directories import LONG, LONG8, Directory, Tag, entry
from nfcodec.gdal.virtual.skeleton import is_interleaved, skeleton
from nfcodec.reader.axes import Axis

# Takes bands that count from 0, rows, columns, whether their validity is wanted in place of their cells, and threads.
Fetch = Callable[[Sequence[int], Axis, Axis, bool, int], np.ndarray]
# Over HTTP, GDAL reads whole pages. A slot that shared one with its neighbour would have both decoded.
PAGE_BYTES = 2**14
FIRST_READ_BYTES = 2**17  # Of GDAL's, at most. Opening the file must decode nothing.
# The 2x and 4x overviews are computed from the raster's tiles, so a large block would decode many in vain.
COMPUTED_BLOCKS = {2: 64, 4: 64}
OVERVIEW_BLOCK = 256
MAX_OVERVIEW_BLOCK = 4096
MAX_FETCH_BYTES = 2**25
BATCH_BYTES = 2**22  # Enough bands of a small grid for several threads to decode.
TABLE_ENTRY = np.dtype("<u8")


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class _Image(NamedTuple):
    """The cells or the mask of the raster, or of one overview."""

    tiling: Tiling
    layers: list[range]  # The bands of each block of a tile.
    is_mask: bool
    slot_bytes: int

    @property
    def blocks(self) -> int:
        return len(self.layers) * self.tiling.tiles


def _full_size_block(raster: Raster, tile: tuple[int, int] | None) -> tuple[int, int]:
    """A window of many bands must not decode more than their small tiles."""
    usual = block_shape(raster.height, raster.width)
    if tile is None or math.prod(tile) >= math.prod(usual):
        return usual
    return block_side(min(raster.height, tile[0])), block_side(min(raster.width, tile[1]))


def _overview_block(shape: tuple[int, int], factor: int) -> tuple[int, int]:
    """A thin overview's are longer, so that there are not too many of them."""
    side = COMPUTED_BLOCKS.get(factor, OVERVIEW_BLOCK)
    longest = min(side * max(side // min(shape), 1), MAX_OVERVIEW_BLOCK)
    return block_side(shape[0], longest), block_side(shape[1], longest)


def _image(raster: Raster, tile: tuple[int, int] | None, factor: int, bands: int, is_mask: bool) -> _Image:
    shape = raster.reduced_shape(factor)
    height, width = _full_size_block(raster, tile) if factor == 1 else _overview_block(shape, factor)
    layers = [range(bands)] if is_interleaved(raster) else [range(band, band + 1) for band in range(bands)]
    block_bytes = height * width * len(layers[0]) * (1 if is_mask else np.dtype(raster.dtype).itemsize)
    slot_bytes = block_bytes + block_bytes // 1000 + 64  # With room for Deflate's headers.
    if block_bytes >= PAGE_BYTES:
        slot_bytes = _round_up(slot_bytes, PAGE_BYTES)
    return _Image(Tiling(*shape, (height, width)), layers, is_mask, slot_bytes)


class _Region(NamedTuple):
    """A rectangle of blocks, which is fetched at once."""

    image: _Image
    bands: range
    box: Box
    numbers: list[int]


class VirtualTiff:
    """Safe across threads. Blocks are numbered through all its images."""

    def __init__(
        self,
        raster: Raster,
        validity: Validity,
        fetch: Fetch,
        overview_factors: Sequence[int] = (),
        tile: tuple[int, int] | None = None,
    ) -> None:
        """`tile` is the shape of the parts that `fetch` decodes."""
        self._shape = (raster.height, raster.width)
        self._fetch = fetch
        metadata, self.sidecar = skeleton(raster, validity)
        front = bytearray(metadata.ljust(_round_up(len(metadata), TABLE_ENTRY.itemsize), b"\0"))
        first = directories.first_directory(metadata)
        masks = {"shared": 1, "per band": len(raster.bands)}.get(validity.mask, 0)
        self._images: list[_Image] = []
        described = []
        for factor in (1, *overview_factors):
            self._images.append(_image(raster, tile, factor, len(raster.bands), is_mask=False))
            described.append(first if factor == 1 else directories.overview_of(first))
            if masks:
                self._images.append(_image(raster, tile, factor, masks, is_mask=True))
                described.append(directories.mask_of(described[-1], masks > 1, front))
        self._first_blocks = np.cumsum([0, *(image.blocks for image in self._images)])
        self.blocks = int(self._first_blocks[-1])
        # The directories' size does not depend on where the table and the slots are.
        self._place_table(0)
        self._place_table(len(front) + directories.packed_size(self._with_blocks(described)))
        directories.replace_directories(front, self._with_blocks(described))
        self._front = bytes(front)

    def _place_table(self, start: int) -> None:
        self._table_start = start
        self.slots_start = _round_up(start + 2 * self.blocks * TABLE_ENTRY.itemsize, PAGE_BYTES) + FIRST_READ_BYTES
        image_bytes = (image.blocks * image.slot_bytes for image in self._images)
        self._image_starts = np.cumsum([self.slots_start, *image_bytes])
        self.size = int(self._image_starts[-1])

    def _with_blocks(self, described: list[Directory]) -> list[Directory]:
        completed = []
        for number, (image, directory) in enumerate(zip(self._images, described, strict=True)):
            offsets = self._table_start + int(self._first_blocks[number]) * TABLE_ENTRY.itemsize
            counts = offsets + self.blocks * TABLE_ENTRY.itemsize
            if image.blocks == 1:  # A single value stands in the entry itself.
                offsets, counts = int(self._image_starts[number]), image.slot_bytes
            completed.append(
                directory
                | {
                    Tag.HEIGHT: entry(LONG, image.tiling.whole.bottom),
                    Tag.WIDTH: entry(LONG, image.tiling.whole.right),
                    Tag.TILE_HEIGHT: entry(LONG, image.tiling.shape[0]),
                    Tag.TILE_WIDTH: entry(LONG, image.tiling.shape[1]),
                    Tag.TILE_OFFSETS: entry(LONG8, offsets, image.blocks),
                    Tag.TILE_BYTE_COUNTS: entry(LONG8, counts, image.blocks),
                }
            )
        return completed

    def _table(self, start: int, stop: int) -> bytes:
        """Bytes of the table: every block's offset, and then every block's size."""
        first, skipped = divmod(start, TABLE_ENTRY.itemsize)
        entries = np.arange(first, min(math.ceil(stop / TABLE_ENTRY.itemsize), 2 * self.blocks))
        blocks = entries % self.blocks
        images = np.searchsorted(self._first_blocks, blocks, "right") - 1
        sizes = np.array([image.slot_bytes for image in self._images])[images]
        offsets = self._image_starts[images] + (blocks - self._first_blocks[images]) * sizes
        return np.where(entries < self.blocks, offsets, sizes).astype(TABLE_ENTRY).tobytes()[skipped:][: stop - start]

    def front(self, start: int, stop: int) -> bytes:
        """Bytes before `slots_start`."""
        table = self._table(*(max(end - self._table_start, 0) for end in (start, stop)))
        return (self._front[start:stop] + table).ljust(stop - start, b"\0")

    def _image_number(self, block: int) -> int:
        return bisect.bisect(self._first_blocks, block) - 1

    def slot(self, block: int) -> range:
        """A block's bytes in the file."""
        number = self._image_number(block)
        size = self._images[number].slot_bytes
        start = int(self._image_starts[number] + (block - self._first_blocks[number]) * size)
        return range(start, start + size)

    def blocks_in(self, start: int, stop: int) -> range:
        """Those whose slots meet a range of the file."""

        def block_at(offset: int) -> int:
            number = bisect.bisect(self._image_starts, offset) - 1
            before = (offset - self._image_starts[number]) // self._images[number].slot_bytes
            return int(self._first_blocks[number] + before)

        start = max(start, self.slots_start)
        return range(block_at(start), block_at(stop - 1) + 1) if start < stop else range(0)

    def _region_of(self, block: int) -> _Region:
        number = self._image_number(block)
        image = self._images[number]
        layer, tile = divmod(block - int(self._first_blocks[number]), image.tiling.tiles)
        return _Region(image, image.layers[layer], image.tiling.box(tile), [block])

    def batch_from(self, block: int, longest: int) -> range:
        """Blocks that are best made together. That is just one, unless each band has its own."""
        number = self._image_number(block)
        image = self._images[number]
        count = min(max(BATCH_BYTES // image.slot_bytes, 1), longest) if len(image.layers) > 1 else 1
        return range(block, min(block + count, int(self._first_blocks[number + 1])))

    def _regions(self, blocks: Sequence[int]) -> list[_Region]:
        """Neighbours are joined along rows, then equal rows are, and then equal rectangles of neighbouring bands."""
        regions = list(map(self._region_of, sorted(blocks)))
        for follows in (_is_beside, _is_below, _is_next_band):
            joined: list[_Region] = []
            for region in regions:
                last = joined[-1] if joined else None
                if (
                    last
                    and last.image is region.image
                    and follows(last, region)
                    and (len(last.numbers) + len(region.numbers)) * last.image.slot_bytes <= MAX_FETCH_BYTES
                ):
                    box = Box(last.box.top, last.box.left, region.box.bottom, region.box.right)
                    last.numbers.extend(region.numbers)
                    joined[-1] = _Region(last.image, range(last.bands.start, region.bands.stop), box, last.numbers)
                else:
                    joined.append(region)
            regions = joined
        return regions

    def make(self, blocks: Sequence[int], threads: int) -> Iterator[tuple[int, bytes]]:
        """Each block's number and its slot's bytes."""
        for image, bands, box, numbers in self._regions(blocks):
            height, width = image.tiling.whole.shape
            rows = Axis(0, self._shape[0] / height, box.shape[0], box.top)
            columns = Axis(0, self._shape[1] / width, box.shape[1], box.left)
            cells = self._fetch(bands, rows, columns, image.is_mask, threads)
            cells = cells * np.uint8(255) if image.is_mask else cells
            layers = cells.reshape(-1, len(image.layers[0]), *box.shape)
            parts = itertools.product(layers, box.blocks(*image.tiling.shape))
            for number, (layer, part) in zip(numbers, parts, strict=True):
                block = np.zeros((*image.tiling.shape, len(layer)), cells.dtype.newbyteorder("<"))
                block[: part.shape[0], : part.shape[1]] = layer[:, *part.within(box)].transpose(1, 2, 0)
                yield number, zlib.compress(block.data, 0).ljust(image.slot_bytes, b"\0")


def _is_beside(first: _Region, second: _Region) -> bool:
    return (first.bands, first.box.top, first.box.right) == (second.bands, second.box.top, second.box.left)


def _is_below(first: _Region, second: _Region) -> bool:
    same_columns = (first.box.left, first.box.right) == (second.box.left, second.box.right)
    return same_columns and (first.bands, first.box.bottom) == (second.bands, second.box.top)


def _is_next_band(first: _Region, second: _Region) -> bool:
    return (first.bands.stop, first.box) == (second.bands.start, second.box)

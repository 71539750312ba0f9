"""An open .nfz: its checked front, and its chunks' bytes. It imports neither numba nor rasterio."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, Self

import numpy as np

from nfcodec.errors import FormatError, NfzError
from nfcodec.format.container import PREAMBLE, Front, front_length, overview_factor, parse_front, unseal_chunk
from nfcodec.format.tiling import ChunkLayout
from nfcodec.io.byte_sources import Location
from nfcodec.io.opening import open_bytes
from nfcodec.io.prefetch import Prefetcher

FIRST_READ = 2**15  # Holds the front of most files, which saves a request.


class Image(NamedTuple):
    """The raster, or one of its overviews."""

    front: Front
    layout: ChunkLayout
    first_chunk: int  # Among all the file's chunks.
    factor: int


class NfzFile:
    def __init__(self, location: Location, keep_open: bool = True) -> None:
        self.byte_source = open_bytes(location, keep_open)
        self.name = self.byte_source.name
        self.identity = object()  # For the keys of a cache that several files share.
        self._prefetcher: Prefetcher | None = None
        try:
            self._read_front()
        except FormatError as error:
            self.close()
            raise FormatError(f"cannot read {self.name}: {error}") from None
        if self.byte_source.remote:
            self._prefetcher = Prefetcher(self._offsets, self.read)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def _read_front(self) -> None:
        data, revision = self.byte_source.read(0, FIRST_READ)
        self._revisions = {revision}
        self._has_content_checksum = False
        # It holds the front's checksum, so it tells one file from another.
        self.preamble = data[: PREAMBLE.size]
        length = front_length(data)
        if length > len(data) == FIRST_READ:
            data += self.read(FIRST_READ, length - FIRST_READ)
        self.front = parse_front(data)
        self.header = self.front.header
        self.layout = ChunkLayout(self.header)
        self._has_content_checksum = bool(self.front.content_checksum)
        self.images = [Image(self.front, self.layout, 0, 1)]
        for front in self.front.overviews:
            first_chunk = self.images[-1].first_chunk + self.images[-1].layout.chunks
            factor = overview_factor(self.header.raster, front.header.raster)
            self.images.append(Image(front, ChunkLayout(front.header), first_chunk, factor))
        self.overview_factors = [image.factor for image in self.images[1:]]
        lengths = np.concatenate([image.front.chunk_lengths for image in self.images])
        variable = self.header.raster.variable
        self.attachments = variable.attachments if variable else []
        self._first_attachment = len(lengths)
        self._offsets = np.cumsum(np.concatenate([[length], lengths, np.array(self.attachments, int)]))
        self.size = int(self._offsets[-1])
        self.chunk_bytes = int(lengths.sum())
        if (actual := self.byte_source.size()) is not None and actual < self.size:
            raise FormatError(f"it is cut short: {actual} of {self.size} bytes")

    def check_same(self, preamble: bytes) -> None:
        if preamble != self.preamble:
            raise NfzError(f"{self.name} was replaced or changed after it was opened; open it again")

    def _current_preamble(self) -> bytes:
        return self.byte_source.read(0, PREAMBLE.size).data

    def read(self, offset: int, count: int) -> bytes:
        """Bytes of the file as it was when it was opened."""
        data, revision = self.byte_source.read(offset, count)
        if revision not in self._revisions:
            # Mirrors of one file differ in their times and ETags, so its content decides where it can.
            self.check_same(self._current_preamble() if self._has_content_checksum else b"")
            self._revisions.add(revision)
        return data

    def expecting(self, chunks: Iterable[int]) -> AbstractContextManager[None]:
        """Announce the chunks that are about to be read. Only a remote file looks at them."""
        return self._prefetcher.expecting(chunks) if self._prefetcher else nullcontext()

    def records(self, image: Image, chunk: int) -> bytes:
        """A chunk's checked bytes, without its checksum."""
        return self._unsealed(image.first_chunk + chunk, chunk)

    def attachment_chunk(self, attachment: int) -> int:
        """Its place among all the file's chunks."""
        if attachment >= len(self.attachments):
            raise FormatError("its attachment is missing")
        return self._first_attachment + attachment

    def attachment(self, attachment: int) -> bytes:
        return self._unsealed(self.attachment_chunk(attachment), attachment)

    def _unsealed(self, number: int, chunk: int) -> bytes:
        start, stop = self._offsets[number : number + 2].tolist()
        data = self._prefetcher.get(number) if self._prefetcher else self.read(start, stop - start)
        try:
            if len(data) < stop - start:
                raise FormatError("it is cut short")
            return unseal_chunk(chunk, data)
        except FormatError:
            self.check_same(self._current_preamble())  # Not every server says when a file has changed.
            raise

    def close(self) -> None:
        if self._prefetcher:
            self._prefetcher.close()
        self.byte_source.close()

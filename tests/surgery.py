"""Takes a .nfz apart and puts it together again, with its checksums repaired."""

import json
from dataclasses import dataclass, field

from nfcodec.format.container import (
    HEADER,
    INDEX,
    OVERVIEW,
    PREAMBLE,
    dictionary,
    front_length,
    pack_sections,
    seal_chunk,
)
from nfcodec.format.frames import zstd_compress, zstd_decompress
from nfcodec.format.wire import Cursor, varint
from nfcodec.reader.file import NfzFile


@dataclass
class Parts:
    header: dict
    sections: list  # Without the header, the overviews and the index.
    chunks: list
    version: int = 1
    overviews: list = field(default_factory=list)  # The Parts of each.
    attachments: list = field(default_factory=list)

    @classmethod
    def of(cls, data):
        file = NfzFile(data)
        parts = cls._of_image(file, file.images[0], data)
        fronts = [content for kind, content in _sections(data) if kind == OVERVIEW]
        parts.overviews = [cls._of_image(file, *pair) for pair in zip(file.images[1:], fronts, strict=True)]
        parts.attachments = [file.attachment(number) for number in range(len(file.attachments))]
        return parts

    @classmethod
    def _of_image(cls, file, image, front):
        (_, header), *others, _ = _sections(front)
        return cls(
            json.loads(zstd_decompress(header, 2**24, dictionary())),
            [(kind, content) for kind, content in others if kind != OVERVIEW],
            [file.records(image, number) for number in range(image.layout.chunks)],
            image.front.version,
        )

    def _front(self):
        header = zstd_compress(json.dumps(self.header).encode(), 3, dictionary())
        overviews = [(OVERVIEW, overview._front()) for overview in self.overviews]
        index = b"".join(varint(len(chunk)) for chunk in _sealed(self.chunks))
        return pack_sections([(HEADER, header), *self.sections, *overviews, (INDEX, index)], self.version)

    def __bytes__(self):
        lists = [self.chunks, *(overview.chunks for overview in self.overviews), self.attachments]
        return self._front() + b"".join(chunk for chunks in lists for chunk in _sealed(chunks))


def _sections(front):
    cursor = Cursor(front[PREAMBLE.size : front_length(front)])
    sections = []
    while cursor.remaining:
        sections.append((cursor.byte(), cursor.block()))
    return sections


def _sealed(chunks):
    return [seal_chunk(number, bytes(chunk)) for number, chunk in enumerate(chunks)]


def with_damaged_tile(data, tile):
    """One bit flipped in a chunk, where those of the overviews count on, and the checksum left as it was."""
    sizes = [int(size) for image in NfzFile(data).images for size in image.front.chunk_lengths]
    damaged = bytearray(data)
    damaged[len(data) - sum(sizes[tile:]) + sizes[tile] // 2] ^= 1
    return bytes(damaged)

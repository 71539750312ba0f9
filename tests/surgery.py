"""Takes a .nfz apart and puts it together again, with its checksums repaired."""

import json
from dataclasses import dataclass

from nfcodec.container.file import HEADER, INDEX, PREAMBLE, Container, dictionary, pack_sections, seal_chunk
from nfcodec.container.frames import deflate, inflate
from nfcodec.container.wire import Cursor, varint


@dataclass
class Parts:
    header: dict
    sections: list  # Without the header and the index.
    chunks: list

    @classmethod
    def of(cls, data):
        container, sections = Container(data), []
        cursor = Cursor(data[PREAMBLE.size : container.size - container.chunk_bytes])
        while cursor.remaining:
            sections.append((cursor.byte(), cursor.block()))
        header = json.loads(inflate(sections[0][1], 2**24, dictionary()))
        return cls(header, sections[1:-1], [container.chunk(number) for number in range(container.tiling.chunks)])

    def __bytes__(self):
        chunks = [seal_chunk(number, bytes(chunk)) for number, chunk in enumerate(self.chunks)]
        header = deflate(json.dumps(self.header).encode(), 3, dictionary())
        index = b"".join(varint(len(chunk)) for chunk in chunks)
        return pack_sections([(HEADER, header), *self.sections, (INDEX, index)]) + b"".join(chunks)


def with_damaged_tile(data, tile):
    """One bit flipped in the tile's chunk, and the checksum left as it was."""
    sizes = [len(chunk) + 4 for chunk in Parts.of(data).chunks]
    damaged = bytearray(data)
    damaged[len(data) - sum(sizes[tile:]) + sizes[tile] // 2] ^= 1
    return bytes(damaged)

"""Takes a .nfz apart and puts it together again, with its checksums repaired."""

import json
from dataclasses import dataclass

from nfcodec.format.container import HEADER, INDEX, PREAMBLE, dictionary, front_length, pack_sections, seal_chunk
from nfcodec.format.frames import zstd_compress, zstd_decompress
from nfcodec.format.wire import Cursor, varint
from nfcodec.reader.file import NfzFile


@dataclass
class Parts:
    header: dict
    sections: list  # Without the header and the index.
    chunks: list
    version: int = 1

    @classmethod
    def of(cls, data):
        file, sections = NfzFile(data), []
        cursor = Cursor(data[PREAMBLE.size : front_length(data)])
        while cursor.remaining:
            sections.append((cursor.byte(), cursor.block()))
        header = json.loads(zstd_decompress(sections[0][1], 2**24, dictionary()))
        return cls(
            header,
            sections[1:-1],
            [file.records(file.images[0], number) for number in range(file.layout.chunks)],
            file.front.version,
        )

    def __bytes__(self):
        chunks = [seal_chunk(number, bytes(chunk)) for number, chunk in enumerate(self.chunks)]
        header = zstd_compress(json.dumps(self.header).encode(), 3, dictionary())
        index = b"".join(varint(len(chunk)) for chunk in chunks)
        return pack_sections([(HEADER, header), *self.sections, (INDEX, index)], self.version) + b"".join(chunks)


def with_damaged_tile(data, tile):
    """One bit flipped in a chunk, where those of the overviews count on, and the checksum left as it was."""
    sizes = [int(size) for image in NfzFile(data).images for size in image.front.chunk_lengths]
    damaged = bytearray(data)
    damaged[len(data) - sum(sizes[tile:]) + sizes[tile] // 2] ^= 1
    return bytes(damaged)

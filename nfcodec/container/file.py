"""The layout of a .nfz: a preamble, checksummed sections, then one checksummed chunk for each tile and group."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

from nfcodec.container.frames import deflate, inflate
from nfcodec.container.header import Field, Header, Raster
from nfcodec.container.origins import Location, open_origin
from nfcodec.container.prefetch import Prefetcher
from nfcodec.container.tiling import Tiling
from nfcodec.container.wire import Cursor, block, read_varints, varint
from nfcodec.errors import FormatError, NfzError

MAGIC, VERSION = b"\x89NFZ", 1
PREAMBLE = struct.Struct("<4sBII")  # Magic, version, the sections' length and their CRC.
HEADER, NETWORK, FREQUENCIES, INDEX = 1, 2, 3, 4
SKIPPABLE = 0x80
CONTENT_CHECKSUM = SKIPPABLE
CRC_BYTES = 4
MOST_HEADER_BYTES = 2**24  # Of JSON: room for 65,535 bands with tags.
MOST_HEADER_BRACKETS = 2**20  # An empty object takes two bytes of JSON, and hundreds of memory.
MOST_SECTION_BYTES = 2**27
MOST_SECTIONS = 256
MOST_CHUNKS = 2**24  # Four million million cells.
MOST_CHUNK_BYTES = 2**26  # Twice the raw size of the largest tile.
FIRST_READ = 4096  # Holds the front of most files, which saves a request.


@cache
def dictionary() -> bytes:
    return Path(__file__).with_name("dictionary.txt").read_bytes()


def seal_chunk(number: int, payload: bytes) -> bytes:
    """The checksum starts from the chunk's number, so that a chunk in the wrong place fails too."""
    return payload + zlib.crc32(payload, number).to_bytes(CRC_BYTES, "little")


def _too_large(text: bytes) -> bool:
    return len(text) > MOST_HEADER_BYTES or text.count(b"{") + text.count(b"[") > MOST_HEADER_BRACKETS


def header_text(header: Header | Raster) -> bytes:
    text = msgspec.json.encode(header)
    if _too_large(text):
        raise NfzError(f"there is too much metadata; the limit is {MOST_HEADER_BYTES} bytes")
    return text


def pack_sections(sections: Sequence[tuple[int, bytes]]) -> bytes:
    body = b"".join(bytes([kind]) + block(data) for kind, data in sections)
    return PREAMBLE.pack(MAGIC, VERSION, len(body), zlib.crc32(body)) + body


def pack_front(
    header: Header, networks: Sequence[bytes], frequencies: bytes, lengths: Sequence[int], content_checksum: int
) -> bytes:
    """Everything before the first chunk."""
    sections = [(HEADER, deflate(header_text(header), 12, dictionary())), *((NETWORK, data) for data in networks)]
    sections += [(FREQUENCIES, frequencies)] if frequencies else []
    sections.append((CONTENT_CHECKSUM, content_checksum.to_bytes(CRC_BYTES, "little")))
    return pack_sections([*sections, (INDEX, b"".join(map(varint, lengths)))])


def _split_sections(body: bytes) -> dict[int, list[bytes]]:
    cursor = Cursor(body)
    sections: dict[int, list[bytes]] = {kind: [] for kind in (HEADER, NETWORK, FREQUENCIES, INDEX, CONTENT_CHECKSUM)}
    for _ in range(MOST_SECTIONS):
        if not cursor.remaining:
            break
        kind, data = cursor.byte(), cursor.block()
        if kind in sections:
            sections[kind].append(data)
        elif not kind & SKIPPABLE:
            raise FormatError(f"it needs section type {kind}, which is unknown here; upgrade nfcodec")
    if cursor.remaining or len(sections[HEADER]) != 1 or len(sections[INDEX]) != 1:
        raise FormatError("its sections are not those of a .nfz")
    return sections


class Container:
    """An open .nfz whose front has been checked."""

    def __init__(self, location: Location) -> None:
        self.origin = open_origin(location)
        self.name = self.origin.name
        self._prefetcher: Prefetcher | None = None
        try:
            self._parse(self._read_sections())
        except FormatError as error:
            self.close()
            raise FormatError(f"cannot read {self.name}: {error}") from None

    def _read_sections(self) -> bytes:
        start, revision = self.origin.read(0, FIRST_READ)
        self._revisions = {revision}
        self._covers_content = False
        # It holds the front's checksum, so it tells one file from another.
        self.preamble = start[: PREAMBLE.size]
        if not start.startswith(MAGIC):
            raise FormatError("it is not a .nfz file")
        _, version, length, checksum = PREAMBLE.unpack(Cursor(start).take(PREAMBLE.size))
        if version != VERSION:
            raise FormatError(f"it has format version {version}, and this nfcodec reads {VERSION}; upgrade nfcodec")
        if length > MOST_SECTION_BYTES:
            raise FormatError(f"its header claims {length} bytes; the limit is {MOST_SECTION_BYTES}")
        end = PREAMBLE.size + length
        if end > len(start) == FIRST_READ:
            start += self.read(FIRST_READ, end - FIRST_READ)
        if len(start) < end:
            raise FormatError("it is cut short")
        if zlib.crc32(body := start[PREAMBLE.size : end]) != checksum:
            raise FormatError("its header is damaged")
        return body

    def _parse(self, body: bytes) -> None:
        sections = _split_sections(body)
        self._covers_content = bool(sections[CONTENT_CHECKSUM])
        text = inflate(sections[HEADER][0], MOST_HEADER_BYTES, dictionary())
        if _too_large(text):
            raise FormatError(f"its header has more than {MOST_HEADER_BRACKETS} objects")
        try:
            self.header = header = msgspec.json.decode(text, type=Header)
            header.check()
        except (ValueError, RecursionError) as error:
            raise FormatError(f"its header is not valid: {error}") from None
        self.tiling = Tiling(header)
        self.networks, self.frequencies = sections[NETWORK], b"".join(sections[FREQUENCIES])
        waves = header.model.frequencies * len(header.model.coordinates) if isinstance(header.model, Field) else 0
        if len(self.networks) != len(header.networks) or list(map(len, sections[FREQUENCIES])) != [2 * waves][:waves]:
            raise FormatError("its weights do not match its header")
        if self.tiling.chunks > MOST_CHUNKS:
            raise FormatError(f"its header claims {self.tiling.chunks} chunks; the limit is {MOST_CHUNKS}")
        lengths = read_varints(sections[INDEX][0], self.tiling.chunks)
        if lengths.min() < CRC_BYTES or lengths.max() > MOST_CHUNK_BYTES:
            raise FormatError("its index gives a chunk an impossible length")
        self._offsets = np.concatenate([[0], np.cumsum(lengths)]) + PREAMBLE.size + len(body)
        self.size, self.chunk_bytes = int(self._offsets[-1]), int(lengths.sum())
        if (actual := self.origin.size()) is not None and actual < self.size:
            raise FormatError(f"it is cut short: {actual} of {self.size} bytes")
        if self.origin.remote:
            self._prefetcher = Prefetcher(self._offsets, self.read)

    def replaced(self) -> NfzError:
        return NfzError(f"{self.name} was replaced or changed after it was opened; open it again")

    def _check_preamble(self) -> None:
        if self.origin.read(0, PREAMBLE.size).data != self.preamble:
            raise self.replaced()

    def read(self, offset: int, count: int) -> bytes:
        """Bytes of the file as it was when it was opened."""
        data, revision = self.origin.read(offset, count)
        if revision not in self._revisions:
            # Mirrors of one file differ in their times and ETags, so its content decides where it can.
            if not self._covers_content:
                raise self.replaced()
            self._check_preamble()
            self._revisions.add(revision)
        return data

    def expecting(self, chunks: Iterable[int]) -> AbstractContextManager[None]:
        """Announce the chunks that are about to be read. Only a remote file looks at them."""
        return self._prefetcher.expecting(chunks) if self._prefetcher else nullcontext()

    def chunk(self, number: int) -> bytes:
        start, stop = self._offsets[number : number + 2].tolist()
        data = self._prefetcher.get(number) if self._prefetcher else self.read(start, stop - start)
        payload = data[:-CRC_BYTES]
        if len(data) < stop - start or seal_chunk(number, payload) != data:
            self._check_preamble()  # Not every server says when a file has changed.
            raise FormatError("it is cut short" if len(data) < stop - start else "its checksum is wrong")
        return payload

    def close(self) -> None:
        if self._prefetcher:
            self._prefetcher.close()
        self.origin.close()

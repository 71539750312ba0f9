"""The layout of a .nfz: a preamble, checksummed sections, then one checksummed chunk for each tile and group.

Spec: 2, Container.
"""

import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from nfcodec.errors import FormatError, NfzError
from nfcodec.format.frames import zstd_compress, zstd_decompress
from nfcodec.format.header import Field, Header, Multiscale, Raster
from nfcodec.format.tiling import ChunkLayout
from nfcodec.format.wire import Cursor, block, read_varints, varint

MAGIC = b"\x89NFZ"
VERSION = 2  # The one that the encoder writes. Every earlier one can be read.
PREAMBLE = struct.Struct("<4sBII")  # Magic, version, the sections' length and their CRC.
CRC_BYTES = 4

HEADER, NETWORK, FREQUENCIES, INDEX = range(1, 5)
OPTIONAL = 0x80  # A decoder skips a section of an unknown type with this bit.
CONTENT_CHECKSUM = OPTIONAL
OVERVIEW = OPTIONAL + 1
KNOWN_SECTIONS = (HEADER, NETWORK, FREQUENCIES, INDEX, CONTENT_CHECKSUM, OVERVIEW)

MAX_HEADER_BYTES = 2**24  # Of JSON: room for 65,535 bands with tags.
MAX_HEADER_BRACKETS = 2**20  # An empty object takes two bytes of JSON, and hundreds of memory.
MAX_SECTION_BYTES = 2**27
MAX_SECTIONS = 256
MAX_CHUNKS = 2**24  # Four million million cells.
MAX_CHUNK_BYTES = 2**26  # Twice the raw size of the largest tile.
HEADER_ZSTD_LEVEL = 12


@dataclass(frozen=True)
class Front:
    """Everything before the first chunk."""

    version: int
    header: Header
    networks: list[bytes]
    frequencies: bytes
    chunk_lengths: np.ndarray
    content_checksum: bytes  # Empty if the file has none.
    overviews: tuple["Front", ...] = ()  # From the finest to the coarsest. Their chunks follow the raster's.


@cache
def dictionary() -> bytes:
    return Path(__file__).with_name("dictionary.txt").read_bytes()


def seal_chunk(number: int, records: bytes) -> bytes:
    """The checksum starts from the chunk's number, so that a chunk in the wrong place fails too."""
    return records + zlib.crc32(records, number).to_bytes(CRC_BYTES, "little")


def unseal_chunk(number: int, chunk: bytes) -> bytes:
    records = chunk[:-CRC_BYTES]
    if seal_chunk(number, records) != chunk:
        raise FormatError("its checksum is wrong")
    return records


def _too_large(text: bytes) -> bool:
    return len(text) > MAX_HEADER_BYTES or text.count(b"{") + text.count(b"[") > MAX_HEADER_BRACKETS


@cache
def _defaults_of(kind: type[msgspec.Struct]) -> list[tuple[str, object]]:
    return [(field.name, field.default) for field in msgspec.structs.fields(kind)]


def _restore_defaults(value: object) -> None:
    """msgspec leaves out a key only if its value is the default's very object, which a copy of the header has lost."""
    if isinstance(value, msgspec.Struct):
        for name, default in _defaults_of(type(value)):
            field = getattr(value, name)
            if field == default:
                setattr(value, name, default)
            elif field:
                _restore_defaults(field)
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _restore_defaults(item)


def header_text(header: Header | Raster) -> bytes:
    _restore_defaults(header)
    text = msgspec.json.encode(header)
    if _too_large(text):
        raise NfzError(f"there is too much metadata; the limit is {MAX_HEADER_BYTES} bytes")
    return text


def _sections_checksum(body: bytes, version: int) -> int:
    """From version 2 on it starts from the version, so that it covers that byte too."""
    return zlib.crc32(body, version if version > 1 else 0)


def pack_sections(sections: Sequence[tuple[int, bytes]], version: int = VERSION) -> bytes:
    body = b"".join(bytes([kind]) + block(data) for kind, data in sections)
    return PREAMBLE.pack(MAGIC, version, len(body), _sections_checksum(body, version)) + body


def pack_front(front: Front) -> bytes:
    sections = [(HEADER, zstd_compress(header_text(front.header), HEADER_ZSTD_LEVEL, dictionary()))]
    sections += [(NETWORK, data) for data in front.networks]
    sections += [(FREQUENCIES, front.frequencies), (CONTENT_CHECKSUM, front.content_checksum)]
    sections += [(OVERVIEW, pack_front(overview)) for overview in front.overviews]
    sections.append((INDEX, b"".join(map(varint, front.chunk_lengths.tolist()))))
    return pack_sections([(kind, data) for kind, data in sections if data], front.version)


def front_length(start: bytes) -> int:
    """From a file's first bytes."""
    if not start.startswith(MAGIC):
        raise FormatError("it is not a .nfz file")
    _, version, length, _ = PREAMBLE.unpack(Cursor(start).take(PREAMBLE.size))
    if not 1 <= version <= VERSION:
        raise FormatError(f"it has format version {version}, and this nfcodec reads up to {VERSION}; upgrade nfcodec")
    if length > MAX_SECTION_BYTES:
        raise FormatError(f"its header claims {length} bytes; the limit is {MAX_SECTION_BYTES}")
    return int(PREAMBLE.size + length)


def _split_sections(body: bytes) -> dict[int, list[bytes]]:
    cursor = Cursor(body)
    sections: dict[int, list[bytes]] = {kind: [] for kind in KNOWN_SECTIONS}
    for _ in range(MAX_SECTIONS):
        if not cursor.remaining:
            break
        kind = cursor.byte()
        data = cursor.block()
        if kind in sections:
            sections[kind].append(data)
        elif not kind & OPTIONAL:
            raise FormatError(f"it needs section type {kind}, which is unknown here; upgrade nfcodec")
    if cursor.remaining or len(sections[HEADER]) != 1 or len(sections[INDEX]) != 1:
        raise FormatError("its sections are not those of a .nfz")
    return sections


def _parse_header(frame: bytes, version: int) -> Header:
    text = zstd_decompress(frame, MAX_HEADER_BYTES, dictionary())
    if _too_large(text):
        raise FormatError(f"its header has more than {MAX_HEADER_BRACKETS} objects")
    try:
        header = msgspec.json.decode(text, type=Header)
        header.check(version)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"its header is not valid: {error}") from None
    return header


def _parse_index(data: bytes, chunks: int) -> np.ndarray:
    if chunks > MAX_CHUNKS:
        raise FormatError(f"its header claims {chunks} chunks; the limit is {MAX_CHUNKS}")
    lengths = read_varints(data, chunks)
    if lengths.min() < CRC_BYTES or lengths.max() > MAX_CHUNK_BYTES:
        raise FormatError("its index gives a chunk an impossible length")
    return lengths


def _check_overviews(header: Header, overviews: list[Front]) -> None:
    rasters = [header.raster, *(overview.header.raster for overview in overviews)]
    for finer, coarser in pairwise(rasters):
        layouts = [(image.dtype, [(band.nodata, band.mask) for band in image.bands]) for image in (finer, coarser)]
        sides = (coarser.height, coarser.width)
        if layouts[0] != layouts[1] or sides != header.raster.reduced_shape(overview_factor(header.raster, coarser)):
            raise FormatError("an overview does not fit its raster")
        if coarser.cells >= finer.cells and finer is not header.raster:
            raise FormatError("its overviews are out of order")
    if overviews and not all(isinstance(image.model, Multiscale) for image in (header, *(o.header for o in overviews))):
        raise FormatError("a field has no overviews")


def overview_factor(raster: Raster, overview: Raster) -> int:
    """The lowest power of two, from 2 up, that makes the raster no larger than the overview."""
    factor = 2
    while raster.height > overview.height * factor or raster.width > overview.width * factor:
        factor *= 2
    return factor


def parse_front(data: bytes, base_networks: list[bytes] | None = None) -> Front:
    """`data` may go on past the front. An overview's front needs the networks of its file."""
    length = front_length(data)
    if len(data) < length:
        raise FormatError("it is cut short")
    _, version, _, checksum = PREAMBLE.unpack_from(data)
    body = data[PREAMBLE.size : length]
    if _sections_checksum(body, version) != checksum:
        raise FormatError("its header is damaged")
    sections = _split_sections(body)
    header = _parse_header(sections[HEADER][0], version)
    overviews = []
    if base_networks is None:
        overviews = [parse_front(section, sections[NETWORK]) for section in sections[OVERVIEW]]
        _check_overviews(header, overviews)
    elif header.networks and not sections[NETWORK]:
        sections[NETWORK] = base_networks
    model = header.model
    frequency_bytes = 2 * model.frequencies * len(model.coordinates) if isinstance(model, Field) else 0
    wanted_frequencies = [frequency_bytes] if frequency_bytes else []
    if len(sections[NETWORK]) != len(header.networks) or list(map(len, sections[FREQUENCIES])) != wanted_frequencies:
        raise FormatError("its weights do not match its header")
    return Front(
        version=version,
        header=header,
        networks=sections[NETWORK],
        frequencies=b"".join(sections[FREQUENCIES]),
        chunk_lengths=_parse_index(sections[INDEX][0], ChunkLayout(header).chunks),
        content_checksum=b"".join(sections[CONTENT_CHECKSUM]),
        overviews=tuple(overviews),
    )

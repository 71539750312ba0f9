"""Section 2: sections, tiles and chunks."""

import zlib
from dataclasses import dataclass, field

from .conventions import Reader, require
from .header import Header, MultiscaleModel, read_header

MAGIC = b"\x89NFZ"
HEADER, NETWORK, FREQUENCIES, INDEX = 1, 2, 3, 4
FIRST_OPTIONAL_TYPE = 128
OVERVIEW = 129


@dataclass
class Container:
    header: Header
    networks: list[bytes]
    frequencies: bytes  # Empty if there are none.
    chunks: list[bytes]  # The records of each, without the CRC.
    overviews: list[bytes] = field(default_factory=list)  # The section of each.
    rest: bytes = b""  # What follows the chunks.


@dataclass
class Box:
    """The cells that a chunk holds, and which of their edges are seams."""

    top: int
    left: int
    shape: tuple[int, int]
    shares_first_row: bool
    shares_first_column: bool
    shares_last_row: bool
    shares_last_column: bool

    def transposed(self) -> "Box":
        shared = self.shares_first_column, self.shares_first_row, self.shares_last_column, self.shares_last_row
        return Box(self.left, self.top, (self.shape[1], self.shape[0]), *shared)


def read_container(data: bytes, base: Container | None = None) -> Container:
    """An overview's is read with the container of its raster as `base`."""
    reader = Reader(data)
    require(reader.take(4) == MAGIC, "not a .nfz file")
    version = reader.byte()
    require(version in (1, 2), "unknown format version")
    length, checksum = reader.unsigned(4), reader.unsigned(4)
    require(length <= 2**27, "the sections are too long")
    section_bytes = reader.take(length)
    require(zlib.crc32(section_bytes, 0 if version == 1 else version) == checksum, "the sections' CRC is wrong")

    sections = split_sections(Reader(section_bytes))
    require(len(sections[HEADER]) == 1 and len(sections[INDEX]) == 1, "a file needs one header and one index")
    header = read_header(sections[HEADER][0], version)
    if base and header.networks and not sections[NETWORK]:
        sections[NETWORK] = base.networks
    require(len(sections[NETWORK]) == len(header.networks), "wrong number of network sections")
    require(len(sections[FREQUENCIES]) == int(header.has_frequencies), "wrong number of frequency sections")

    chunk_count = header.tiles_down * header.tiles_across * len(header.groups)
    lengths = read_index(Reader(sections[INDEX][0]), chunk_count)
    chunks = [read_chunk(reader, number, length) for number, length in enumerate(lengths)]
    return Container(
        header, sections[NETWORK], b"".join(sections[FREQUENCIES]), chunks, sections[OVERVIEW], reader.rest()
    )


def read_overviews(base: Container) -> list[Container]:
    overviews: list[Container] = []
    for section in base.overviews:
        before = overviews[-1] if overviews else base
        overview = read_container(section + before.rest, base)
        header, whole = overview.header, base.header
        sizes = [(-(-whole.height // 2**n), -(-whole.width // 2**n)) for n in range(1, 32)]
        require((header.height, header.width) in sizes, "an overview has the wrong size")
        fewer_cells = header.height * header.width < before.header.height * before.header.width
        require(fewer_cells or before is base, "the overviews are out of order")
        require((header.dtype, header.bands) == (whole.dtype, whole.bands), "an overview has other bands")
        require(all(isinstance(one.model, MultiscaleModel) for one in (header, whole)), "a field has no overviews")
        overviews.append(overview)
    return overviews


def split_sections(reader: Reader) -> dict[int, list[bytes]]:
    sections: dict[int, list[bytes]] = {HEADER: [], NETWORK: [], FREQUENCIES: [], INDEX: [], OVERVIEW: []}
    count = 0
    while not reader.at_end():
        count += 1
        require(count <= 256, "too many sections")
        section_type, content = reader.byte(), reader.block()
        if section_type < FIRST_OPTIONAL_TYPE or section_type == OVERVIEW:
            require(section_type in sections, f"unknown required section {section_type}")
            sections[section_type].append(content)
    return sections


def read_index(reader: Reader, chunk_count: int) -> list[int]:
    require(chunk_count <= 2**24, "too many chunks")
    lengths = [reader.varint(max_bytes=4) for _ in range(chunk_count)]
    require(reader.at_end(), "the index is too long")
    return lengths


def read_chunk(reader: Reader, number: int, length: int) -> bytes:
    require(4 <= length <= 2**26, f"the length of chunk {number} is out of range")
    records = reader.take(length - 4)
    require(zlib.crc32(records, number) == reader.unsigned(4), f"the CRC of chunk {number} is wrong")
    return records


def box_of_tile(header: Header, tile: int, has_seams: bool) -> Box:
    tile_row, tile_column = divmod(tile, header.tiles_across)
    top, left = tile_row * header.tile_rows, tile_column * header.tile_columns
    extra = 1 if has_seams else 0
    rows = min(header.tile_rows + extra, header.height - top)
    columns = min(header.tile_columns + extra, header.width - left)
    return Box(
        top,
        left,
        (rows, columns),
        shares_first_row=has_seams and tile_row > 0,
        shares_first_column=has_seams and tile_column > 0,
        shares_last_row=has_seams and tile_row < header.tiles_down - 1,
        shares_last_column=has_seams and tile_column < header.tiles_across - 1,
    )

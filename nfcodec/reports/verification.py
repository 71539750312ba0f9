"""`verify`: decode everything, and compare it with the source if there is one."""

from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from nfcodec.container.file import Container
from nfcodec.container.origins import Location
from nfcodec.encoding.tally import distances
from nfcodec.errors import FormatError
from nfcodec.parallel import Progress, no_progress, ordered_map, reported, thread_count
from nfcodec.rasters.crs import parse_crs
from nfcodec.rasters.source import Source
from nfcodec.reading.arrays import CACHE_BYTES
from nfcodec.reading.chunks import ChunkDecoder
from nfcodec.reading.tiles import Tiles
from nfcodec.reports.pairing import Pair, map_pairs, open_matching

MOST_NAMED = 5


@dataclass(frozen=True)
class Verification:
    path: str
    tiles: int
    source: str | None = None
    max_error: float | None = None  # Against the source.
    ok: bool = True

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _check_chunks(decoder: ChunkDecoder, threads: int, progress: Progress) -> None:
    container = decoder.container

    def fault(chunk: int) -> str | None:
        try:
            decoder.decode(*divmod(chunk, len(container.header.groups)))
        except FormatError as error:
            return str(error).removeprefix(f"{container.name}: ")
        return None

    count = container.tiling.chunks
    with container.expecting(range(count)):
        faults = list(filter(None, reported(ordered_map(fault, range(count), threads), "checking", count, progress)))
    if (size := container.origin.size()) is not None and size > container.size:
        faults.append(f"{size - container.size} bytes follow its end")
    if faults:
        more = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
        raise FormatError(f"{container.name}: " + "; ".join(faults[:MOST_NAMED] + more))


def _check_source(source: Source, tiles: Tiles, threads: int, progress: Progress) -> float:
    notes, raster = tiles.header.notes, tiles.raster
    mismatch = f"{tiles.decoder.container.name} does not match {source.name}"
    places = [(own.transform, own.crs and parse_crs(own.crs), own.gcps) for own in (source.raster, raster)]
    if places[0] != places[1]:
        raise FormatError(f"{mismatch}: the georeferencing differs")

    def largest_error(pair: Pair) -> float:
        before, after = pair.source, tiles.piece(pair.tile, pair.band, np.s_[:, :])
        where = f"band {pair.band + 1}, {tiles.tiling.name(pair.tile)}"
        if not np.array_equal(before.valid(), after.valid()):
            raise FormatError(f"{mismatch}: other cells are valid in {where}")
        usable = before.usable()
        modelled = tiles.planes[pair.band * raster.parts].network is not None or tiles.decoder.surface is not None
        exact = notes.lossless or (raster.bands[pair.band].discrete and not modelled)
        fixed = np.ones_like(usable) if exact else ~np.isfinite(before.cells)
        errors = distances(before.cells[usable], after.cells[usable])
        largest, limit = float(errors.max(initial=0)), notes.max_error if notes.bound is None else notes.bound
        if not largest <= limit or before.cells[fixed].tobytes() != after.cells[fixed].tobytes():
            raise FormatError(
                f"{mismatch}: cells differ by up to {largest:g} in {where}, and {0 if exact else limit:g} is allowed"
            )
        return largest

    return max(map_pairs(largest_error, source, tiles, 0, threads, progress))


def verify(
    src: Location,
    source: Any = None,
    *,
    variable: str | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Decode every tile. With `source`, also check each cell against it. Raises FormatError, naming bad tiles."""
    threads = thread_count(threads)
    with closing(Container(src)) as container:
        decoder = ChunkDecoder(container)
        _check_chunks(decoder, threads, progress)
        if source is None:
            return Verification(container.name, container.tiling.tiles)
        with open_matching(source, container, variable) as original:
            largest = _check_source(original, Tiles(decoder, CACHE_BYTES), threads, progress)
        return Verification(container.name, container.tiling.tiles, original.name, largest)

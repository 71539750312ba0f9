"""`verify`: decode everything, and compare it with the source if there is one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nfcodec.analysis.pairing import Pair, map_pairs, open_matching
from nfcodec.analysis.results import Verification
from nfcodec.api.sources import RasterSource
from nfcodec.encoder.error_stats import distances
from nfcodec.encoder.source import Source
from nfcodec.errors import FormatError
from nfcodec.io.byte_sources import Location
from nfcodec.raster.crs import parse_crs
from nfcodec.raster.masked_cells import MaskedCells
from nfcodec.reader.cache import DEFAULT_CACHE_BYTES, PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles, all_chunks
from nfcodec.reader.variables import array_of
from nfcodec.runtime.progress import Progress, no_progress, reported
from nfcodec.runtime.threads import ordered_map, thread_count

MAX_NAMED = 5


def _check_chunks(file: NfzFile, threads: int, progress: Progress) -> None:
    chunks = all_chunks(file)

    def fault(decode: Callable[[], object]) -> str | None:
        try:
            decode()
        except FormatError as error:
            return str(error).removeprefix(f"{file.name}: ")
        return None

    with file.expecting(range(len(chunks))):
        faults = list(filter(None, reported(ordered_map(fault, chunks, threads), "checking", len(chunks), progress)))
    for attachment in range(len(file.attachments)):
        if problem := fault(partial(file.attachment, attachment)):
            faults.append(f"a coordinate is damaged: {problem}")
    if (size := file.byte_source.size()) is not None and size > file.size:
        faults.append(f"{size - file.size} bytes follow its end")
    if faults:
        more = [f"and {len(faults) - MAX_NAMED} more"] if len(faults) > MAX_NAMED else []
        raise FormatError(f"{file.name}: " + "; ".join(faults[:MAX_NAMED] + more))


def _check_steps(source: Source, tiles: FileTiles, mismatch: str) -> None:
    """The coordinates of the variable's dimensions."""
    given, stored = source.raster.variable, tiles.raster.variable
    if not (given and stored and given.from_memory == stored.from_memory):
        return
    for name in given.companions.keys() & stored.companions.keys() & set(stored.dimensions):
        ours, theirs = stored.companions[name].values, given.companions[name].values
        if not np.array_equal(array_of(tiles.file, ours), array_of(source, theirs)):
            raise FormatError(f"{mismatch}: the coordinate {name} differs")


def _check_source(source: Source, tiles: FileTiles, threads: int, progress: Progress) -> float:
    notes = tiles.file.header.notes
    raster = tiles.raster
    mismatch = f"{tiles.name} does not match {source.name}"
    places = [
        (described.transform, described.crs and parse_crs(described.crs), described.gcps)
        for described in (source.raster, raster)
    ]
    if places[0] != places[1]:
        raise FormatError(f"{mismatch}: the georeferencing differs")
    meanings = [
        [(band.nodata, band.scale, band.offset) for band in bands] for bands in (source.raster.bands, raster.bands)
    ]
    if meanings[0] != meanings[1]:
        raise FormatError(f"{mismatch}: the nodata, scale or offset differs")

    _check_steps(source, tiles, mismatch)

    def largest_in_band(tile: int, band: int, before: MaskedCells) -> float:
        after = tiles.cells(tile, band, np.s_[:, :])
        where = f"band {band + 1}, {tiles.tiling.name(tile)}"
        if not np.array_equal(before.valid(), after.valid()):
            raise FormatError(f"{mismatch}: other cells are valid in {where}")
        usable = before.usable()
        modelled = tiles.planes[band * raster.parts].network is not None or tiles.surface is not None
        exact = notes.lossless or (raster.bands[band].discrete and not modelled)
        fixed = np.ones_like(usable) if exact else ~np.isfinite(before.cells)
        errors = distances(before.cells[usable], after.cells[usable])
        largest = float(errors.max(initial=0))
        limit = notes.max_error if notes.bound is None else notes.bound
        if not largest <= limit or before.cells[fixed].tobytes() != after.cells[fixed].tobytes():
            raise FormatError(
                f"{mismatch}: cells differ by up to {largest:g} in {where}, and {0 if exact else limit:g} is allowed"
            )
        return largest

    def largest_error(pair: Pair) -> float:
        return max(map(partial(largest_in_band, pair.tile), pair.bands, pair.sources))

    return max(map_pairs(largest_error, source, tiles, 0, threads, progress))


def verify(
    src: Location,
    source: RasterSource | None = None,
    *,
    variable: str | None = None,
    threads: int | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Decode every tile. With `source`, also check each cell against it.

    Args:
        src: The .nfz: a path, a URL, a binary file object or bytes.
        source: The raster that it was made from.
        variable: The variable or page of that raster, if it has several.
        threads: Cores to use. By default it is all.
        progress: Called with a stage's name, the work done and the work in all.

    Raises:
        FormatError: If tiles are damaged or differ from the source. It names them.
    """
    threads = thread_count(threads)
    with NfzFile(src) as file:
        tiles = FileTiles(file, PlaneCache(DEFAULT_CACHE_BYTES))
        _check_chunks(file, threads, progress)
        if source is None:
            return Verification(file.name, file.layout.tiles)
        with open_matching(source, file, variable) as original:
            largest = _check_source(original, tiles, threads, progress)
        return Verification(file.name, file.layout.tiles, original.name, largest)

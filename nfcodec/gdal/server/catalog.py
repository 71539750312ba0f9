"""The files that a server was given, under the names by which clients ask for them."""

import hashlib
import os
import re
import threading
from pathlib import PurePath
from typing import NamedTuple

import cachetools

from nfcodec.gdal.virtual.presentation import virtual_tiff
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.io.byte_sources import Location
from nfcodec.reader.cache import PlaneCache
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.mosaic_tiles import MosaicTiles, open_mosaic

MAX_OPEN_FILES = 64
CACHE_BYTES = 2**28  # For all files together.


class Entry(NamedTuple):
    folder: str  # GDAL caches by URL, so this changes with the file's content.
    name: str
    location: Location | MosaicTiles
    preamble: bytes
    remote: bool


class Catalog:
    """Safe across threads."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._planes = PlaneCache(CACHE_BYTES)
        # A file that drops out is closed when the last request has finished with it.
        keep_open = cachetools.cached(cachetools.LRUCache(MAX_OPEN_FILES), condition=threading.Condition())
        self.tiff = keep_open(self._open)

    def add(self, source: str | os.PathLike[str]) -> Entry:
        with NfzFile(source) as file:
            location = file.byte_source.location
            folder = hashlib.sha256(os.fsencode(str(location)) + file.preamble).hexdigest()[:16]
            # GDAL's versions differ in how they read a quoted name in an index.
            name = re.sub(r"[^A-Za-z0-9_-]+", "_", PurePath(file.name).stem) + ".tif"
            self._entries[folder] = Entry(folder, name, location, file.preamble, file.byte_source.remote)
        return self._entries[folder]

    def add_mosaic(self, sources: list[str]) -> Entry:
        tiles = open_mosaic(sources, self._planes)
        identities = (os.fsencode(str(file.byte_source.location)) + file.preamble for file in tiles.files)
        folder = hashlib.sha256(b"".join(identities)).hexdigest()[:16]
        self._entries[folder] = Entry(folder, "mosaic.tif", tiles, b"", tiles.files[0].byte_source.remote)
        return self._entries[folder]

    def find(self, folder: str) -> Entry | None:
        return self._entries.get(folder)

    def _open(self, entry: Entry) -> VirtualTiff:
        if isinstance(entry.location, MosaicTiles):
            return virtual_tiff(entry.location)
        file = NfzFile(entry.location)
        file.check_same(entry.preamble)
        return virtual_tiff(FileTiles(file, self._planes))

    def close(self) -> None:
        self._entries.clear()
        self.tiff.cache_clear()
        self._planes.clear()

"""The terms on which we use GDAL."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio._path import _parse_path
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader

from nfcodec.errors import explained
from nfcodec.gdal.many_bands import quickened
from nfcodec.names import display_name
from nfcodec.runtime.forks import may_be_forked
from nfcodec.runtime.overrides import GlobalOverride, ignoring

ERRORS = (RasterioError, CPLE_BaseError, ValueError, SystemError)  # The last is rasterio's for a silent failure.
# GDAL's default is a twentieth of the machine's memory, which streaming would fill to no purpose.
CACHE_BYTES = 100 * 2**20
# Tile servers switch these off for speed, and GDAL then neither reads nor writes sidecars.
WITH_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "FALSE", "GDAL_PAM_ENABLED": "YES"}
# Bytes that are not UTF-8 stand for what they do in Windows' variant of Latin-1.
_LATIN_1 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)}
_cache_limit = GlobalOverride(
    lambda: get_gdal_config("GDAL_CACHEMAX"), lambda size: set_gdal_config("GDAL_CACHEMAX", size)
)
_quiet = ignoring(NotGeoreferencedWarning)  # A raster need not be georeferenced.


@contextmanager
def streaming(**config: Any) -> Iterator[None]:
    threads = {"GDAL_NUM_THREADS": "1"} if may_be_forked() else {}
    with _cache_limit(CACHE_BYTES), _quiet(1), rasterio.Env(**WITH_SIDECARS, **threads, **config):
        yield


def decode_text(raw: bytes) -> str:
    """GDAL passes on a file's bytes, and older programs wrote Latin-1."""
    return raw.decode(errors="surrogateescape").translate(_LATIN_1)


class _Latin1CrsDataset(DatasetReader):
    """rasterio reads the CRS as it opens a file, and gives up if that is not UTF-8."""

    def read_crs(self) -> Any:
        try:
            return super().read_crs()
        except UnicodeDecodeError as error:
            return rasterio.crs.CRS.from_wkt(decode_text(error.object))


def open_dataset(path: str | os.PathLike[str], **options: Any) -> Any:
    with explained(f"cannot read {display_name(path)} as a raster", *ERRORS, location=os.fspath(path)):
        try:
            return quickened(rasterio.open(path, **options))
        except UnicodeDecodeError:
            with rasterio.Env():
                return _Latin1CrsDataset(_parse_path(os.fspath(path)), **options)


_listening = threading.local()
_LOGGER_METHODS = [(logging.getLogger("rasterio._env"), "log"), (logging.getLogger("rasterio._base"), "warning")]


def _set_listening(wanted: int) -> None:
    for logger, name in _LOGGER_METHODS:
        vars(logger).pop(name, None)
        if wanted:
            setattr(logger, name, _listener(getattr(logger, name)))


def _listener(log: Any) -> Any:
    def listen(*arguments: Any, **options: Any) -> None:
        if (heard := getattr(_listening, "heard", None)) is not None:
            heard.append(arguments[-1])
        log(*arguments, **options)

    return listen


_listeners = GlobalOverride(lambda: 0, _set_listening)


@contextmanager
def rasterio_warnings() -> Iterator[list[str | bytes]]:
    """The subjects of this thread's warnings. A handler or a filter would depend on the caller's logging level."""
    with ExitStack() as stack:
        stack.enter_context(_listeners(1))
        stack.callback(setattr, _listening, "heard", getattr(_listening, "heard", None))
        _listening.heard = []
        yield _listening.heard

"""The terms on which we use GDAL."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import rasterio
import rasterio.warp
from rasterio._err import CPLE_AppDefinedError, CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from nfcodec.container.tiling import Box
from nfcodec.errors import OptionError, explained
from nfcodec.parallel import Borrowed

ERRORS = (RasterioError, CPLE_BaseError, ValueError, SystemError)  # The last is rasterio's for a silent failure.
# GDAL's default is a twentieth of the machine's memory, which streaming would fill to no purpose.
CACHE_BYTES = 100 * 2**20
_cache_limit = Borrowed(lambda: get_gdal_config("GDAL_CACHEMAX"), lambda size: set_gdal_config("GDAL_CACHEMAX", size))
# A raster need not be georeferenced. warnings.catch_warnings would not be safe across threads.
_quiet = Borrowed(lambda: 0, lambda wanted: _set_quiet(wanted))
_FILTER = ("ignore", None, NotGeoreferencedWarning, None, 0)


def _set_quiet(wanted: int) -> None:
    filters: Any = warnings.filters
    filters[:] = [_FILTER] * wanted + [entry for entry in filters if entry is not _FILTER]


@contextmanager
def streaming(**config: Any) -> Iterator[None]:
    with _cache_limit(CACHE_BYTES), _quiet(1), rasterio.Env(**config):
        yield


def window_of(box: Box) -> Window:
    return Window(box.left, box.top, box.shape[1], box.shape[0])


def parse_crs(crs: Any) -> Any:
    try:
        with rasterio.Env():
            return rasterio.crs.CRS.from_user_input(crs)
    except (CRSError, ValueError) as error:
        raise OptionError(f"{crs!r} is not a CRS; give one like EPSG:4326") from error


def open_dataset(path: Any, **options: Any) -> Any:
    with explained(f"cannot read {path} as a raster", *ERRORS):
        return rasterio.open(path, **options)


def transform_points(source: Any, target: Any, xs: np.ndarray, ys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point that has no place in `target` becomes NaN or infinite."""
    source, target = parse_crs(source), parse_crs(target)
    if source == target:
        return xs, ys
    moved = np.full((2, len(xs)), np.nan)
    pending = [np.flatnonzero(np.isfinite(xs) & np.isfinite(ys) & ((np.abs(ys) <= 100) | (not source.is_geographic)))]
    with explained("cannot transform the points", *ERRORS), rasterio.Env():
        while pending and len(part := pending.pop()):
            try:
                moved[:, part] = rasterio.warp.transform(source, target, xs[part], ys[part])
            except CPLE_AppDefinedError:  # One bad point fails the whole call.
                pending += np.array_split(part, 2) if len(part) > 1 else []
    return moved[0], moved[1]


@contextmanager
def refusing_ignored(options: Mapping[str, Any]) -> Iterator[None]:
    """GDAL only warns about a creation option that it does not know, and goes on without it."""
    thread, complaints = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        words = set(re.findall(r"\w+", message := record.getMessage().lower()))
        if record.thread == thread and "creation option" in message and words & set(options):
            complaints.append(record.getMessage().partition(" in ")[2] or message)
        return True

    logger = logging.getLogger("rasterio._env")
    logger.addFilter(note)
    try:
        yield
    finally:
        logger.removeFilter(note)
    if complaints:
        raise OptionError(f"--co: {complaints[0]}")

"""`nfcodec.open`: a reader that a rasterio user already knows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, DTypeLike
from rasterio.errors import WindowError
from rasterio.windows import Window

from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.format.header import Raster
from nfcodec.format.validity import fits
from nfcodec.io.byte_sources import Location
from nfcodec.io.folders import is_folder
from nfcodec.raster.crs import CrsLike, full_turn, seam_shifts, transform_points
from nfcodec.reader.arrays import parse_shape
from nfcodec.reader.axes import Axis, snapped
from nfcodec.reader.band_subset import BandSubset
from nfcodec.reader.cache import DEFAULT_CACHE_BYTES, PlaneCache, default_cache_bytes
from nfcodec.reader.description import Description
from nfcodec.reader.file import NfzFile
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.mosaic_tiles import MosaicTiles, open_mosaic
from nfcodec.reader.render import Rendered, ResamplingLike, fill_for, parse_dtype, parse_resampling, render
from nfcodec.reader.sampler import Sampler
from nfcodec.reader.tiles import TileProvider
from nfcodec.reader.variables import with_variable_tags
from nfcodec.runtime.threads import thread_count

Indexes = int | Sequence[int] | None
WindowLike: TypeAlias = Window | tuple[tuple[int, int], tuple[int, int]]
POINTS_PER_BATCH = 2**18


class Reader(Description):
    """Decodes only the tiles that a read needs. It is safe across threads and forks, and can be pickled.

    Its attributes have rasterio's names and meanings: `profile`, `crs`, `transform`, `nodata` and so on.

    Args:
        src: A path, a URL, a binary file object or bytes. A list of those, or a folder, is one mosaic, in which a later
            file's valid cells win.
        cache_bytes: How many bytes of decoded tiles to keep. By default it is 128 MB, or a row of tiles up to 1 GB.
        threads: Cores to use. By default it is all.
        use_overviews: Whether a coarser `out_shape` may come from the file's overviews, as it does with a COG.
    """

    def __init__(
        self,
        src: Location | Sequence[Location],
        *,
        cache_bytes: int | None = None,
        threads: int | None = None,
        use_overviews: bool = True,
    ) -> None:
        self.threads = thread_count(threads)
        self._options = {"cache_bytes": cache_bytes, "threads": threads, "use_overviews": use_overviews}
        self._use_overviews = use_overviews
        self._tiles: TileProvider
        if isinstance(src, list | tuple) or is_folder(src):
            self.cache = PlaneCache(DEFAULT_CACHE_BYTES if cache_bytes is None else cache_bytes)
            self._tiles = mosaic = open_mosaic(src, self.cache)
            self.nfz_files = mosaic.files
        else:
            file, self.cache = self._open(cast(Location, src), cache_bytes)
            self._tiles = FileTiles(file, self.cache)
            self.nfz_files = [file]
        self.file = self.nfz_files[0]
        self.is_mosaic = isinstance(self._tiles, MosaicTiles)
        super().__init__(self._tiles)
        self.closed = False

    def _open(self, src: Location, cache_bytes: int | None) -> tuple[NfzFile, PlaneCache]:
        file = NfzFile(src)
        return file, PlaneCache(default_cache_bytes(file.header) if cache_bytes is None else cache_bytes)

    @cached_property
    def _tagged_raster(self) -> Raster:
        return with_variable_tags(self.file, self._raster)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed' if self.closed else 'open'} nfcodec.Reader {self.name!r}>"

    def __getstate__(self) -> tuple[list[Location], bool, dict[str, Any], list[bytes]]:
        locations: list[Location] = [
            file.read(0, file.size) if hasattr(file.byte_source.location, "seek") else file.byte_source.location
            for file in self.nfz_files
        ]
        return locations, self.is_mosaic, self._options, [file.preamble for file in self.nfz_files]

    def __setstate__(self, state: tuple[list[Location], bool, dict[str, Any], list[bytes]]) -> None:
        locations, is_mosaic, options, preambles = state
        Reader.__init__(self, locations if is_mosaic else locations[0], **options)
        for file, preamble in zip(self.nfz_files, preambles, strict=True):
            file.check_same(preamble)

    def close(self) -> None:
        """Close the file, unless it was given as a file object, and free the cache."""
        self.closed = True
        self.cache.clear()
        for file in self.nfz_files:
            file.close()

    @property
    def tiles(self) -> TileProvider:
        """For nfcodec's own outputs."""
        if self.closed:
            raise NfzError(f"{self.name} is closed")
        return self._tiles

    def _keep_bands(self, indexes: Sequence[int]) -> None:
        self._tiles = BandSubset(self._tiles, self._tagged_raster, self._bands(indexes))
        del self._tagged_raster
        Description.__init__(self, self._tiles)

    def overviews(self, bidx: int) -> list[int]:
        """The factors of the overviews that `read` uses.

        Args:
            bidx: A band, counted from 1. All have the same overviews.
        """
        self._band(bidx)
        return list(self.tiles.overview_factors) if self._use_overviews else []

    def _bands(self, indexes: Indexes) -> list[int]:
        wanted = self.indexes if indexes is None else list(indexes) if isinstance(indexes, Iterable) else [indexes]
        if not wanted:
            raise OptionError("`indexes` is empty")
        for index in wanted:
            self._band(index)
        return [index - 1 for index in wanted]

    def _axes(self, window: Any, out_shape: Sequence[int] | None, boundless: bool, bands: int) -> list[Axis]:
        if window is None:
            window = Window(0, 0, self.width, self.height)
        elif not isinstance(window, Window):
            with explained("the window is not valid", WindowError, TypeError, ValueError):
                window = Window.from_slices(*window, height=self.height, width=self.width, boundless=boundless)
        if not np.isfinite(window.flatten()).all():
            raise OptionError("the window is not finite")
        axes = []
        counts = parse_shape(out_shape, (2, 3), bands) if out_shape is not None else (None, None)
        spans = ((window.row_off, window.height, self.height), (window.col_off, window.width, self.width))
        for (start, length, limit), count in zip(spans, counts, strict=True):
            if not boundless:
                start, stop = (min(max(end, 0), limit) for end in (start, start + length))
                length = stop - start
            if count and length <= 0:
                raise OptionError("the window holds no cells")
            if count:
                axes.append(Axis(start, length / count, count))
            else:
                # As in rasterio, a fractional window at the native resolution gives the nearest whole cells.
                first = math.floor(start + 0.5)
                count = math.floor(length + 0.5)
                axes.append(Axis(first if boundless else min(first, limit - count), 1.0, count))
        return axes

    def _render(
        self,
        indexes: Indexes,
        window: WindowLike | None,
        out_shape: Sequence[int] | None,
        boundless: bool,
        resampling: ResamplingLike | None,
        **options: Any,
    ) -> Rendered:
        bands = self._bands(indexes)
        axes = self._axes(window, out_shape, boundless, len(bands))
        return render(
            self.tiles,
            bands,
            *axes,
            threads=self.threads,
            resampling=parse_resampling(resampling),
            use_overviews=self._use_overviews,
            **options,
        )

    def read(
        self,
        indexes: Indexes = None,
        *,
        window: WindowLike | None = None,
        out_shape: Sequence[int] | None = None,
        masked: bool = False,
        boundless: bool = False,
        resampling: ResamplingLike | None = None,
        fill_value: float | None = None,
        out_dtype: DTypeLike | None = None,
    ) -> np.ndarray:
        """As rasterio's `read`, except that another `out_shape` gives floats: cubic if finer, means if coarser.

        Args:
            indexes: A band, counted from 1, for a 2-D result; or several, for a 3-D one. By default it is all.
            window: A rasterio Window, or ((first row, end row), (first column, end column)).
            out_shape: Rows and columns to resample the window to.
            masked: Whether to give a masked array.
            boundless: Whether the window may reach past the raster.
            resampling: cubic (the default) or bilinear for finer grids; average or nearest for any.
            fill_value: For invalid cells of a boundless read, and a masked array's fill value.
            out_dtype: The result's type.
        """
        dtype = None if out_dtype is None else parse_dtype(out_dtype, self._raster)
        fills = boundless and fill_value is not None
        values, valid = self._render(
            indexes, window, out_shape, boundless, resampling, dtype=dtype, validity=masked or fills
        )
        if fill_value is not None and not fits(fill_value, values.dtype):
            raise OptionError(f"`fill_value` {fill_value} is not a value that {values.dtype} can hold")
        if valid is not None:
            if fills:
                values[~valid] = fill_value
            if masked:
                nodata = self.nodata if fits(self.nodata, values.dtype) else None
                values = np.ma.MaskedArray(values, ~valid, fill_value=nodata if fill_value is None else fill_value)
        return values[0] if isinstance(indexes, int | np.integer) else values

    def read_masks(
        self,
        indexes: Indexes = None,
        *,
        window: WindowLike | None = None,
        out_shape: Sequence[int] | None = None,
        boundless: bool = False,
        resampling: ResamplingLike | None = None,
    ) -> np.ndarray:
        """255 where a cell is valid, and 0 elsewhere.

        Args:
            indexes: A band, counted from 1, or several. By default it is all.
            window: A rasterio Window, or ((first row, end row), (first column, end column)).
            out_shape: Rows and columns to resample the window to.
            boundless: Whether the window may reach past the raster.
            resampling: That of the `read` whose validity is wanted.
        """
        valid = self._render(indexes, window, out_shape, boundless, resampling, validity=True).valid
        assert valid is not None
        return (valid[0] if isinstance(indexes, int | np.integer) else valid) * np.uint8(255)

    def dataset_mask(
        self,
        *,
        window: WindowLike | None = None,
        out_shape: Sequence[int] | None = None,
        boundless: bool = False,
        resampling: ResamplingLike | None = None,
    ) -> np.ndarray:
        """255 where any band but alpha is valid.

        Args:
            window: A rasterio Window, or ((first row, end row), (first column, end column)).
            out_shape: Rows and columns to resample the window to.
            boundless: Whether the window may reach past the raster.
            resampling: That of the `read` whose validity is wanted.
        """
        indexes = [index for index in self.indexes if self._band(index).color != "alpha"]
        masks = self.read_masks(
            indexes or None, window=window, out_shape=out_shape, boundless=boundless, resampling=resampling
        )
        return np.asarray(masks.max(axis=0))

    def _nearest_turn(self, xs: np.ndarray) -> np.ndarray:
        """Longitudes beside the raster, moved towards it by whole turns."""
        if self._raster.wrap or not (self.crs and self.crs.is_geographic):
            return xs
        turn = full_turn(self.crs)
        centre = (self.bounds.left + self.bounds.right) / 2
        with np.errstate(invalid="ignore"):
            beside = np.abs(xs - centre) > abs(self.bounds.right - centre)
            return np.where(beside, xs - turn * np.rint((xs - centre) / turn), xs)

    def _points(
        self, indexes: Indexes, xs: ArrayLike, ys: ArrayLike, crs: CrsLike | None, nearest: bool
    ) -> np.ma.MaskedArray:
        try:
            xs, ys = (np.ravel(part) for part in np.broadcast_arrays(np.asarray(xs, float), np.asarray(ys, float)))
        except (TypeError, ValueError) as error:
            raise OptionError("xs and ys must be numbers, and as many of one as of the other") from error
        if crs is not None:
            if self.crs is None:
                raise OptionError(f"{self.name} has no CRS, so points cannot be given in another")
            xs, ys = transform_points(crs, self.crs, xs, ys)
            left, _, right, _ = self.bounds
            for shift in seam_shifts(self.crs, left, right):
                xs = np.where((left <= xs - shift) & (xs - shift < right), xs - shift, xs)
        self.check_transform()
        xs = self._nearest_turn(xs)
        with np.errstate(all="ignore"):
            # Subtracting the origin first keeps the digits of small cells far from it.
            linear = ~Affine(*self.transform[:2], 0, *self.transform[3:5], 0)
            columns, rows = linear @ (xs - self.transform.c, ys - self.transform.f)
        rows = snapped(rows)
        columns = self.tiles.wrapped(snapped(columns))
        bands = self._bands(indexes)
        sampler = Sampler(self.tiles, self.threads)
        values, valid = map(np.array, zip(*sampler.points(bands, rows, columns, nearest), strict=True))
        for at, band in enumerate(bands):
            # As in `read`, a cell under a mask keeps its stored value.
            values[at][~(sampler.inside(rows, columns) if nearest else valid[at])] = fill_for(
                self.nodatavals[band] if nearest else None, values.dtype
            )
        return np.ma.MaskedArray(values, ~valid)

    def interpolate(
        self,
        xs: ArrayLike,
        ys: ArrayLike,
        crs: CrsLike | None = None,
        indexes: Indexes = None,
        resampling: ResamplingLike | None = None,
        unscale: bool = False,
    ) -> np.ma.MaskedArray:
        """The continuous surface, in float64, as (bands, points). Points outside or on nodata are masked.

        Args:
            xs: Eastings or longitudes.
            ys: Northings or latitudes.
            crs: That of the points, if it is not the raster's.
            indexes: A band, counted from 1, or several. By default it is all.
            resampling: cubic (the default), or nearest for the cell that holds each point, in its own type.
            unscale: Whether to apply each band's scale and offset.
        """
        if (method := parse_resampling(resampling)) not in ("cubic", "nearest"):
            raise OptionError(f"at points, `resampling` must be cubic or nearest, not {method!r}")
        values = self._points(indexes, xs, ys, crs, nearest=method == "nearest")
        if not unscale:
            return values
        scales, offsets = (np.take(numbers, self._bands(indexes))[:, None] for numbers in (self.scales, self.offsets))
        return cast(np.ma.MaskedArray, values * scales + offsets)

    def sample(
        self, xy: Iterable[Sequence[float]], indexes: Indexes = None, masked: bool = False
    ) -> Iterator[np.ndarray]:
        """As rasterio's `sample`: for each point, the bands' values in its cell.

        Args:
            xy: Pairs of coordinates in the raster's CRS.
            indexes: A band, counted from 1, or several. By default it is all.
            masked: Whether to give masked arrays.
        """
        points = iter(xy)
        while batch := list(itertools.islice(points, POINTS_PER_BATCH)):
            if not all(isinstance(point, Sized) and len(point) >= 2 for point in batch):
                raise OptionError("each point must be a pair, (x, y)")
            found = self._points(
                indexes, [point[0] for point in batch], [point[1] for point in batch], None, nearest=True
            )
            yield from found.T if masked else found.data.T


class SharedReader(Reader):
    """For programs that keep hundreds of files open: it holds no descriptor, and all such readers share one cache."""

    _shared_cache = PlaneCache(2 * DEFAULT_CACHE_BYTES)

    def _open(self, src: Location, cache_bytes: int | None) -> tuple[NfzFile, PlaneCache]:
        return NfzFile(src, keep_open=False), self._shared_cache

    def free_cache(self) -> None:
        self.cache.discard(self.file.identity)

"""`nfcodec.open`: a reader that a rasterio user already knows."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Self

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike, DTypeLike
from rasterio.errors import WindowError
from rasterio.windows import Window

from nfcodec.cells.validity import fits
from nfcodec.container.file import Container
from nfcodec.container.origins import Location
from nfcodec.errors import NfzError, OptionError, explained
from nfcodec.parallel import thread_count
from nfcodec.rasters.crs import full_turn, transform_points
from nfcodec.reading.arrays import CACHE_BYTES, parse_shape
from nfcodec.reading.chunks import ChunkDecoder
from nfcodec.reading.description import Description
from nfcodec.reading.render import Rendered, fill_for, parse_dtype, parse_resampling, render
from nfcodec.reading.sampler import Axis, Sampler, snapped
from nfcodec.reading.tiles import Tiles

Indexes = int | Sequence[int] | None
POINTS_PER_BATCH = 2**18


class Reader(Description):
    """Decodes only the tiles that a read needs. It is safe across threads, and can be pickled."""

    def __init__(self, src: Location, *, cache_bytes: int = CACHE_BYTES, threads: int | None = None) -> None:
        self.threads, self._options = thread_count(threads), {"cache_bytes": cache_bytes, "threads": threads}
        self._container = Container(src)
        super().__init__(self._container)
        self._tiles = Tiles(ChunkDecoder(self._container), cache_bytes)
        self.closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed' if self.closed else 'open'} nfcodec.Reader {self.name!r}>"

    def __getstate__(self) -> tuple[Location, dict[str, Any], bytes]:
        container = self._container
        location = container.origin.location
        if hasattr(location, "seek"):
            location = container.read(0, container.size)
        return location, self._options, container.preamble

    def __setstate__(self, state: tuple[Location, dict[str, Any], bytes]) -> None:
        location, options, preamble = state
        Reader.__init__(self, location, **options)
        if self._container.preamble != preamble:
            raise self._container.replaced()

    def close(self) -> None:
        self.closed = True
        self._tiles.clear()
        self._container.close()

    @property
    def tiles(self) -> Tiles:
        """For nfcodec's own outputs."""
        if self.closed:
            raise NfzError(f"{self.name} is closed")
        return self._tiles

    def _bands(self, indexes: Indexes) -> list[int]:
        wanted = self.indexes if indexes is None else list(indexes) if isinstance(indexes, Iterable) else [indexes]
        if not wanted:
            raise OptionError("indexes is empty")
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
        axes, counts = [], parse_shape(out_shape, (2, 3), bands) if out_shape is not None else (None, None)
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
                first, count = math.floor(start + 0.5), math.floor(length + 0.5)
                axes.append(Axis(first if boundless else min(first, limit - count), 1.0, count))
        return axes

    def _render(
        self, indexes: Indexes, window: Any, out_shape: Any, boundless: bool, resampling: Any, **options: Any
    ) -> Rendered:
        bands = self._bands(indexes)
        axes = self._axes(window, out_shape, boundless, len(bands))
        return render(
            self.tiles, bands, *axes, threads=self.threads, resampling=parse_resampling(resampling), **options
        )

    def read(
        self,
        indexes: Indexes = None,
        *,
        window: Any = None,
        out_shape: Sequence[int] | None = None,
        masked: bool = False,
        boundless: bool = False,
        resampling: Any = None,
        fill_value: float | None = None,
        out_dtype: DTypeLike | None = None,
    ) -> np.ndarray:
        """As rasterio's `read`, except that another `out_shape` gives floats: cubic if finer, means if coarser."""
        dtype = None if out_dtype is None else parse_dtype(out_dtype, self._raster)
        fills = boundless and fill_value is not None
        values, valid = self._render(
            indexes, window, out_shape, boundless, resampling, dtype=dtype, validity=masked or fills
        )
        if fill_value is not None and not fits(fill_value, values.dtype):
            raise OptionError(f"fill_value {fill_value} is not a value that {values.dtype} can hold")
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
        window: Any = None,
        out_shape: Sequence[int] | None = None,
        boundless: bool = False,
        resampling: Any = None,
    ) -> np.ndarray:
        """255 where a cell is valid, and 0 elsewhere."""
        valid = self._render(indexes, window, out_shape, boundless, resampling, validity=True).valid
        assert valid is not None
        return (valid[0] if isinstance(indexes, int | np.integer) else valid) * np.uint8(255)

    def dataset_mask(self, **options: Any) -> np.ndarray:
        """255 where any band but alpha is valid."""
        indexes = [index for index in self.indexes if self._band(index).color != "alpha"]
        return self.read_masks(indexes or None, **options).max(axis=0)

    def _nearest_turn(self, xs: np.ndarray) -> np.ndarray:
        """Longitudes beside the raster, moved towards it by whole turns."""
        if self._raster.wrap or not (self.crs and self.crs.is_geographic):
            return xs
        turn = full_turn(self.crs)
        centre = (self.bounds.left + self.bounds.right) / 2
        with np.errstate(invalid="ignore"):
            beside = np.abs(xs - centre) > abs(self.bounds.right - centre)
            return np.where(beside, xs - turn * np.rint((xs - centre) / turn), xs)

    def _points(self, indexes: Indexes, xs: ArrayLike, ys: ArrayLike, crs: Any, nearest: bool) -> np.ma.MaskedArray:
        try:
            xs, ys = (np.ravel(part) for part in np.broadcast_arrays(np.asarray(xs, float), np.asarray(ys, float)))
        except (TypeError, ValueError) as error:
            raise OptionError("xs and ys must be numbers, and as many of one as of the other") from error
        if crs is not None:
            if self.crs is None:
                raise OptionError(f"{self.name} has no CRS, so points cannot be given in another")
            xs, ys = transform_points(crs, self.crs, xs, ys)
        self.check_transform()
        xs = self._nearest_turn(xs)
        with np.errstate(all="ignore"):
            # Subtracting the origin first keeps the digits of small cells far from it.
            linear = ~Affine(*self.transform[:2], 0, *self.transform[3:5], 0)
            columns, rows = linear @ (xs - self.transform.c, ys - self.transform.f)
        rows, columns = snapped(rows), self.tiles.wrapped(snapped(columns))
        bands, sampler = self._bands(indexes), Sampler(self.tiles, self.threads)
        values, valid = map(np.array, zip(*sampler.points(bands, rows, columns, nearest), strict=True))
        for at, band in enumerate(bands):
            # As in `read`, a cell under a mask keeps its stored value.
            values[at][~(sampler.inside(rows, columns) if nearest else valid[at])] = fill_for(
                self.nodatavals[band] if nearest else None, values.dtype
            )
        return np.ma.MaskedArray(values, ~valid)

    def interpolate(self, xs: ArrayLike, ys: ArrayLike, crs: Any = None, indexes: Indexes = None) -> np.ma.MaskedArray:
        """The continuous surface, in float64, as (bands, points). Points outside or on nodata are masked."""
        return self._points(indexes, xs, ys, crs, nearest=False)

    def sample(
        self, xy: Iterable[Sequence[float]], indexes: Indexes = None, masked: bool = False
    ) -> Iterator[np.ndarray]:
        """As rasterio's `sample`: for each point, the bands' values in its cell."""
        points = iter(xy)
        while batch := list(itertools.islice(points, POINTS_PER_BATCH)):
            if not all(isinstance(point, Sized) and len(point) >= 2 for point in batch):
                raise OptionError("each point must be a pair, (x, y)")
            found = self._points(
                indexes, [point[0] for point in batch], [point[1] for point in batch], None, nearest=True
            )
            yield from found.T if masked else found.data.T


def open(src: Location, *, cache_bytes: int = CACHE_BYTES, threads: int | None = None) -> Reader:
    """Open a .nfz from a path, a URL, a binary file object or bytes."""
    return Reader(src, cache_bytes=cache_bytes, threads=threads)

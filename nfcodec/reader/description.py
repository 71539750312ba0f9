"""A file's georeferencing and metadata, under rasterio's names."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.windows
from affine import Affine
from numpy.typing import ArrayLike
from rasterio.control import GroundControlPoint
from rasterio.coords import BoundingBox
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.rpc import RPC
from rasterio.windows import Window

from nfcodec.errors import OptionError
from nfcodec.format.header import Band, Raster
from nfcodec.raster.crs import parse_crs
from nfcodec.raster.georeferencing import check_regular, check_transform, control_points, parse_rpcs, window_of
from nfcodec.reader.tiles import TileProvider


def color_of(band: Band) -> ColorInterp:
    return ColorInterp.__members__.get(band.color, ColorInterp.undefined)


class Description:
    driver = "NFZ"
    mode = "r"

    def __init__(self, tiles: TileProvider) -> None:
        self._raster = tiles.raster
        self._tiling = tiles.tiling
        raster = self._raster
        bands = self._raster.bands
        self.name = tiles.name
        self.width = raster.width
        self.height = raster.height
        self.count = len(bands)
        self.shape = (self.height, self.width)
        self.indexes = tuple(range(1, self.count + 1))
        self.dtypes = (str(raster.dtype),) * self.count
        self.transform = Affine(*raster.transform) if raster.transform else Affine.identity()
        self.nodatavals = tuple(band.nodata_value for band in bands)
        self.nodata = self.nodatavals[0]
        self.scales = tuple(band.scale for band in bands)
        self.offsets = tuple(band.offset for band in bands)
        self.units = tuple(band.unit for band in bands)
        self.descriptions = tuple(band.description for band in bands)
        self.colorinterp = tuple(map(color_of, bands))
        self.block_shapes = [self._tiling.shape] * self.count

    @cached_property
    def _tagged_raster(self) -> Raster:
        return self._raster

    def _band(self, index: int) -> Band:
        if not isinstance(index, int | np.integer) or not 1 <= index <= self.count:
            raise OptionError(f"there is no band {index!r}; bands count from 1 to {self.count}")
        return self._raster.bands[index - 1]

    def check_transform(self) -> None:
        """Raise an NfzError unless coordinates can be turned into cells."""
        check_regular(self._raster, self.name)
        check_transform(self.transform, self.shape, self.name)

    @cached_property
    def crs(self) -> CRS | None:
        return parse_crs(self._raster.crs) if self._raster.crs else None

    @property
    def res(self) -> tuple[float, float]:
        return float(np.hypot(self.transform.a, self.transform.d)), float(np.hypot(self.transform.b, self.transform.e))

    @property
    def bounds(self) -> BoundingBox:
        check_regular(self._raster, self.name)
        xs, ys = self.transform @ (np.array([0, 0, 1, 1]) * self.width, np.array([0, 1, 0, 1]) * self.height)
        if self.transform.b or self.transform.d:
            return BoundingBox(*map(float, (xs.min(), ys.min(), xs.max(), ys.max())))
        return BoundingBox(*map(float, (xs[0], ys[1], xs[2], ys[0])))

    @property
    def meta(self) -> dict[str, Any]:
        """The driver is GTiff, so that `rasterio.open(path, "w", **src.meta)` writes a like raster."""
        shape = {"width": self.width, "height": self.height, "count": self.count}
        return {
            "driver": "GTiff",
            "dtype": self.dtypes[0],
            "nodata": self.nodata,
            **shape,
            "crs": self.crs,
            "transform": self.transform,
        }

    @property
    def profile(self) -> dict[str, Any]:
        return self.meta | {"blockxsize": self._tiling.shape[1], "blockysize": self._tiling.shape[0], "tiled": True}

    @property
    def gcps(self) -> tuple[list[GroundControlPoint], CRS | None]:
        return control_points(self._raster), parse_crs(self._raster.gcp_crs) if self._raster.gcp_crs else None

    @property
    def rpcs(self) -> RPC | None:
        return parse_rpcs(tags, self.name) if (tags := self.tags(ns="RPC")) else None

    @property
    def mask_flag_enums(self) -> tuple[list[MaskFlags], ...]:
        shared = len({band.mask for band in self._raster.bands}) == 1

        def flags(band: Band) -> list[MaskFlags]:
            if band.mask is None:
                return [MaskFlags.all_valid if band.nodata is None else MaskFlags.nodata]
            if band.mask < self._raster.data_planes:
                return [MaskFlags.per_dataset, MaskFlags.alpha]
            return [MaskFlags.per_dataset] if shared else []

        return tuple(map(flags, self._raster.bands))

    def tags(self, bidx: int = 0, ns: str | None = None) -> dict[str, str]:
        """The metadata in one namespace.

        Args:
            bidx: A band, counted from 1, or 0 for the whole raster.
            ns: The namespace, if it is not the default one.
        """
        raster = self._tagged_raster
        if bidx:
            self._band(bidx)
        return dict((raster.bands[bidx - 1] if bidx else raster).tags.get(ns or "", {}))

    def tag_namespaces(self, bidx: int = 0) -> list[str]:
        """The namespaces that hold metadata, without the default one.

        Args:
            bidx: A band, counted from 1, or 0 for the whole raster.
        """
        return [name for name in (self._band(bidx) if bidx else self._raster).tags if name]

    def colormap(self, bidx: int) -> dict[int, tuple[int, int, int, int]]:
        """Red, green, blue and alpha for each value.

        Args:
            bidx: A band, counted from 1.
        """
        if not (palette := self._band(bidx).palette):
            raise OptionError(f"band {bidx} has no colour table")
        return dict(enumerate(palette))

    def block_windows(self, bidx: int = 0) -> Iterator[tuple[tuple[int, int], Window]]:
        """Each tile's row and column, with its window.

        Args:
            bidx: Has no effect, since all bands have the same tiles.
        """
        for tile in range(self._tiling.tiles):
            yield divmod(tile, self._tiling.across), window_of(self._tiling.box(tile))

    def window(self, left: float, bottom: float, right: float, top: float) -> Window:
        """The window of a box in the raster's CRS.

        Args:
            left: Its western edge.
            bottom: Its southern edge.
            right: Its eastern edge.
            top: Its northern edge.
        """
        self.check_transform()
        return rasterio.windows.from_bounds(left, bottom, right, top, self.transform)

    def window_transform(self, window: Window) -> Affine:
        """The transform of a part of the raster.

        Args:
            window: That part.
        """
        check_regular(self._raster, self.name)
        return rasterio.windows.transform(window, self.transform)

    def window_bounds(self, window: Window) -> tuple[float, float, float, float]:
        """Left, bottom, right and top of a part of the raster.

        Args:
            window: That part.
        """
        check_regular(self._raster, self.name)
        return rasterio.windows.bounds(window, self.transform)

    def index(self, x: ArrayLike, y: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
        """The row and column of the cell that holds a point, or those of several.

        Args:
            x: The easting or longitude.
            y: The northing or latitude.
        """
        self.check_transform()
        return rasterio.transform.rowcol(self.transform, x, y)

    def xy(self, row: ArrayLike, col: ArrayLike, offset: str = "center") -> tuple[ArrayLike, ArrayLike]:
        """The coordinates of a cell, or those of several.

        Args:
            row: Counted from 0.
            col: Counted from 0.
            offset: center, or a corner: ul, ur, ll or lr.
        """
        check_regular(self._raster, self.name)
        return rasterio.transform.xy(self.transform, row, col, offset=offset)

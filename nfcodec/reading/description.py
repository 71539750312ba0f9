"""A file's georeferencing and metadata, under rasterio's names."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.windows
from affine import Affine
from rasterio.coords import BoundingBox
from rasterio.enums import MaskFlags

from nfcodec.container.file import Container
from nfcodec.container.header import Band
from nfcodec.errors import OptionError
from nfcodec.rasters.crs import parse_crs
from nfcodec.rasters.gdal import window_of
from nfcodec.rasters.metadata import check_transform, color_of, control_points, parse_rpcs


class Description:
    driver, mode = "NFZ", "r"

    def __init__(self, container: Container) -> None:
        self._raster, self._tiling = container.header.raster, container.tiling
        raster, bands = self._raster, self._raster.bands
        self.name = container.name
        self.width, self.height, self.count = raster.width, raster.height, len(bands)
        self.shape, self.indexes = (self.height, self.width), tuple(range(1, self.count + 1))
        self.dtypes = (str(raster.dtype),) * self.count
        self.transform = Affine(*raster.transform) if raster.transform else Affine.identity()
        self.nodatavals = tuple(band.nodata_value for band in bands)
        self.nodata = self.nodatavals[0]
        self.scales, self.offsets = tuple(band.scale for band in bands), tuple(band.offset for band in bands)
        self.units, self.descriptions = (tuple(band.unit for band in bands), tuple(band.description for band in bands))
        self.colorinterp = tuple(map(color_of, bands))
        self.block_shapes = [self._tiling.shape] * self.count

    def _band(self, index: int) -> Band:
        if not isinstance(index, int | np.integer) or not 1 <= index <= self.count:
            raise OptionError(f"there is no band {index!r}; bands count from 1 to {self.count}")
        return self._raster.bands[index - 1]

    def check_transform(self) -> None:
        """Raise an NfzError unless coordinates can be turned into cells."""
        check_transform(self.transform, self.shape, self.name)

    @cached_property
    def crs(self) -> Any:
        return parse_crs(self._raster.crs) if self._raster.crs else None

    @property
    def res(self) -> tuple[float, float]:
        return float(np.hypot(self.transform.a, self.transform.d)), float(np.hypot(self.transform.b, self.transform.e))

    @property
    def bounds(self) -> Any:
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
    def gcps(self) -> tuple[list[Any], Any]:
        return control_points(self._raster), parse_crs(self._raster.gcp_crs) if self._raster.gcp_crs else None

    @property
    def rpcs(self) -> Any:
        return parse_rpcs(tags, self.name) if (tags := self.tags(ns="RPC")) else None

    @property
    def mask_flag_enums(self) -> tuple[list[Any], ...]:
        shared = len({band.mask for band in self._raster.bands}) == 1

        def flags(band: Band) -> list[Any]:
            if band.mask is None:
                return [MaskFlags.all_valid if band.nodata is None else MaskFlags.nodata]
            if band.mask < self._raster.data_planes:
                return [MaskFlags.per_dataset, MaskFlags.alpha]
            return [MaskFlags.per_dataset] if shared else []

        return tuple(map(flags, self._raster.bands))

    def tags(self, bidx: int = 0, ns: str | None = None) -> dict[str, str]:
        return dict((self._band(bidx) if bidx else self._raster).tags.get(ns or "", {}))

    def tag_namespaces(self, bidx: int = 0) -> list[str]:
        return [name for name in (self._band(bidx) if bidx else self._raster).tags if name]

    def colormap(self, bidx: int) -> dict[int, tuple[int, int, int, int]]:
        if not (palette := self._band(bidx).palette):
            raise OptionError(f"band {bidx} has no colour table")
        return dict(enumerate(palette))

    def block_windows(self, bidx: int = 0) -> Iterator[tuple[tuple[int, int], Any]]:
        for tile in range(self._tiling.tiles):
            yield divmod(tile, self._tiling.across), window_of(self._tiling.box(tile))

    def window(self, left: float, bottom: float, right: float, top: float) -> Any:
        self.check_transform()
        return rasterio.windows.from_bounds(left, bottom, right, top, self.transform)

    def window_transform(self, window: Any) -> Any:
        return rasterio.windows.transform(window, self.transform)

    def window_bounds(self, window: Any) -> Any:
        return rasterio.windows.bounds(window, self.transform)

    def index(self, x: Any, y: Any) -> Any:
        self.check_transform()
        return rasterio.transform.rowcol(self.transform, x, y)

    def xy(self, row: Any, col: Any, offset: str = "center") -> Any:
        return rasterio.transform.xy(self.transform, row, col, offset=offset)

"""How a .nfz looks to GDAL."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from nfcodec.format.header import Raster
from nfcodec.gdal.geotiff import Validity, plan_validity, storable
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.reader.axes import Axis
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.mosaic_tiles import MosaicTiles
from nfcodec.reader.render import render
from nfcodec.reader.variables import with_variable_tags


def as_geotiff(tiles: FileTiles | MosaicTiles) -> tuple[Raster, Validity]:
    header = tiles.header
    dtype = storable(np.dtype(header.raster.dtype))
    validity = plan_validity(header, dtype, computed=False, overhangs=False)
    raster = header.decoded_raster()
    raster = with_variable_tags(tiles.file, raster) if isinstance(tiles, FileTiles) else raster
    # With a CRS and no transform, GDAL would put the raster at that CRS's origin.
    crs = None if raster.variable and raster.variable.irregular else raster.crs
    return replace(raster, dtype=dtype.name, crs=crs), validity


def virtual_tiff(tiles: FileTiles | MosaicTiles) -> VirtualTiff:
    raster, validity = as_geotiff(tiles)

    def fetch(bands: Sequence[int], rows: Axis, columns: Axis, is_mask: bool, threads: int) -> np.ndarray:
        values, valid = render(
            tiles,
            bands,
            rows,
            columns,
            threads=threads,
            resampling="average",
            dtype=np.dtype(raster.dtype),
            validity=is_mask,
            use_overviews=True,
        )
        return values if valid is None else valid

    return VirtualTiff(raster, validity, fetch, tiles.overview_factors, tiles.tiling.shape)

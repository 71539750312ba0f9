"""How a .nfz looks to GDAL."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from nfcodec.format.header import Header, Raster
from nfcodec.gdal.geotiff import Validity, plan_validity, storable
from nfcodec.gdal.virtual.tiff import VirtualTiff
from nfcodec.reader.axes import Axis
from nfcodec.reader.file_tiles import FileTiles
from nfcodec.reader.render import render


def as_geotiff(header: Header) -> tuple[Raster, Validity]:
    dtype = storable(np.dtype(header.raster.dtype))
    validity = plan_validity(header, dtype, computed=False, overhangs=False)
    return replace(header.decoded_raster(), dtype=dtype.name), validity


def virtual_tiff(tiles: FileTiles) -> VirtualTiff:
    raster, validity = as_geotiff(tiles.file.header)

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

    return VirtualTiff(raster, validity, fetch, tiles.overview_factors)

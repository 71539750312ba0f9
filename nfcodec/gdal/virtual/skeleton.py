"""A virtual TIFF's metadata. GDAL writes it, so it is as in an exported file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import rasterio
from msgspec.structs import replace
from rasterio.io import MemoryFile
from rasterio.windows import Window

from nfcodec.encoder.layout import SHORTEST_LONG_CHAIN
from nfcodec.format.header import Raster
from nfcodec.gdal.environment import streaming
from nfcodec.gdal.geotiff import Validity, create
from nfcodec.gdal.hidden_facts import as_vrt
from nfcodec.gdal.sidecar import SUFFIX, may_need_sidecar, tag_elements


def is_interleaved(raster: Raster) -> bool:
    """Whether a block holds all bands. If not, GDAL reads all of one band before the next.

    A short chain decodes together however large the raster is, so no cache could hold its whole bands.
    """
    return len(raster.bands) <= SHORTEST_LONG_CHAIN


def _empty_layout(raster: Raster) -> dict[str, str]:
    interleave = "pixel" if is_interleaved(raster) else "band"
    return {"bigtiff": "yes", "sparse_ok": "yes", "endianness": "little", "interleave": interleave}


@contextmanager
def _empty_tiff(raster: Raster, validity: Validity) -> Iterator[Path]:
    with streaming(GDAL_TIFF_INTERNAL_MASK=True), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells")
        with create(path, raster, validity.nodata, **_empty_layout(raster)) as tiff:
            if validity.mask == "shared":
                tiff.write_mask(np.zeros((1, 1), np.uint8), window=Window(0, 0, 1, 1))
        yield path


def skeleton(raster: Raster, validity: Validity) -> tuple[bytes, bytes | None]:
    """A BigTIFF of one cell that has no blocks, and its sidecar if it needs one."""
    cell = replace(raster, width=1, height=1, wrap=0)
    if may_need_sidecar(raster):
        with _empty_tiff(cell, validity._replace(mask="none")) as tiff:
            sidecar = tiff.with_name(tiff.name + SUFFIX)
            return tiff.read_bytes(), sidecar.read_bytes() if sidecar.exists() else None
    with streaming(), rasterio.Env(GDAL_PAM_ENABLED="NO"), MemoryFile() as memory:
        with create(memory.name, cell, validity.nodata, **_empty_layout(raster)):
            pass
        return memory.read(), None


def vrt_over(tiff_name: str, raster: Raster, validity: Validity) -> bytes:
    """A VRT that says all that the TIFF and its sidecar would, for a GDAL that reads no sidecars."""
    with _empty_tiff(raster, validity) as tiff:
        vrt = as_vrt(str(tiff), COPY_SRC_MDD="YES")
    for index, (element, band) in enumerate(zip(vrt.findall("VRTRasterBand"), raster.bands, strict=True), 1):
        element.extend(tag_elements({namespace: tags for namespace, tags in band.tags.items() if namespace}))
        if validity.mask == "per band":
            source = f"<SimpleSource><SourceFilename/><SourceBand>mask,{index}</SourceBand></SimpleSource>"
            mask = f'<MaskBand><VRTRasterBand dataType="Byte">{source}</VRTRasterBand></MaskBand>'
            element.append(ElementTree.fromstring(mask))
    for name in vrt.iter("SourceFilename"):
        name.text = tiff_name
        name.set("relativeToVRT", "1")
    return bytes(ElementTree.tostring(vrt, "utf-8"))

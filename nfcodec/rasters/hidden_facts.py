"""What GDAL knows about a band and rasterio does not tell, read from a VRT of the dataset."""

from typing import Any, NamedTuple
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

ATTRIBUTE_ELEMENTS = ("CategoryNames", "GDALRasterAttributeTable")


class HiddenFacts(NamedTuple):
    dtype: str
    nodata: int | float | None
    attributes: list[str]  # Class names and the attribute table, as GDAL's XML.


def hidden_facts(dataset: Any) -> list[HiddenFacts]:
    found = [HiddenFacts(dtype, nodata, []) for dtype, nodata in zip(dataset.dtypes, dataset.nodatavals, strict=True)]
    if all(dtype.startswith("float") for dtype in dataset.dtypes):
        return found
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        bands = ElementTree.fromstring(memory.read().decode(errors="replace")).findall("VRTRasterBand")
    for at, band in enumerate(bands):
        dtype, nodata, attributes = found[at]
        # rasterio passes nodata as a float, and reads both complex integer types as complex64.
        if dtype.endswith("int64") and (text := band.findtext("NoDataValue", "")).lstrip("-").isdigit():
            nodata = int(text)
        dtype = {"CInt16": "complex64", "CInt32": "complex128"}.get(band.get("dataType", ""), dtype)
        attributes += [ElementTree.tostring(own, "unicode").strip() for own in band if own.tag in ATTRIBUTE_ELEMENTS]
        found[at] = HiddenFacts(dtype, nodata, attributes)
    return found

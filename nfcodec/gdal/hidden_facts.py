"""What GDAL knows about a dataset and rasterio does not tell, or cannot decode."""

from typing import Any, NamedTuple
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from nfcodec.gdal.environment import decode_text, rasterio_warnings

ATTRIBUTE_ELEMENTS = ("CategoryNames", "GDALRasterAttributeTable")


class HiddenFacts(NamedTuple):
    dtype: str
    nodata: int | float | None
    attributes: list[str]  # Class names and the attribute table, as GDAL's XML.
    description: str | None
    unit: str | None


def as_vrt(dataset: Any, **options: str) -> ElementTree.Element:
    with MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT", **options)
        return ElementTree.fromstring(decode_text(memory.read()))


def _texts(dataset: Any, name: str, bands: list[ElementTree.Element], element: str) -> list[str | None]:
    try:
        return list(getattr(dataset, name))
    except UnicodeDecodeError:
        return [band.findtext(element) for band in bands]


def hidden_facts(dataset: Any) -> list[HiddenFacts]:
    bands = as_vrt(dataset).findall("VRTRasterBand")
    descriptions = _texts(dataset, "descriptions", bands, "Description")
    units = _texts(dataset, "units", bands, "UnitType")
    found = []
    for band, dtype, nodata, description, unit in zip(
        bands, dataset.dtypes, dataset.nodatavals, descriptions, units, strict=True
    ):
        # rasterio passes nodata as a float, and reads both complex integer types as complex64.
        if dtype.endswith("int64") and (text := band.findtext("NoDataValue", "")).lstrip("-").isdigit():
            nodata = int(text)
        dtype = {"CInt16": "complex64", "CInt32": "complex128"}.get(band.get("dataType", ""), dtype)
        tables = [element for element in band if element.tag in ATTRIBUTE_ELEMENTS]
        attributes = [ElementTree.tostring(table, "unicode").strip() for table in tables]
        found.append(HiddenFacts(dtype, nodata, attributes, description or None, unit or None))
    return found


def read_tags(dataset: Any, index: int, namespace: str) -> dict[str, str]:
    """rasterio leaves out a tag that is not UTF-8, with a warning, and fails on such a document."""
    with rasterio_warnings() as warnings:
        try:
            tags: dict[str, str] = dataset.tags(index, ns=namespace or None)
        except UnicodeDecodeError as error:
            return {namespace: decode_text(error.object)}
    pairs = (decode_text(item).partition("=") for item in warnings if isinstance(item, bytes))
    return tags | {key: value for key, _, value in pairs}

"""GDAL's .aux.xml sidecar, for what a GeoTIFF cannot hold: class names, attribute tables and palette transparency."""

from pathlib import Path
from xml.etree import ElementTree

from nfcodec.container.header import Band, Raster
from nfcodec.errors import FormatError
from nfcodec.rasters.hidden_facts import ATTRIBUTE_ELEMENTS

SUFFIX = ".aux.xml"


def _elements(band: Band) -> list[ElementTree.Element]:
    try:
        elements = [ElementTree.fromstring(text) for text in band.attributes]
    except ElementTree.ParseError as error:
        raise FormatError(f"a band's attributes are not XML: {error}") from error
    elements = [element for element in elements if element.tag in ATTRIBUTE_ELEMENTS]
    # GDAL makes the nodata entry transparent by itself.
    if any(colour[3] != 255 for value, colour in enumerate(band.palette) if value != band.nodata_value):
        elements.append(table := ElementTree.Element("ColorTable"))
        for colour in band.palette:
            ElementTree.SubElement(table, "Entry", {f"c{at}": str(channel) for at, channel in enumerate(colour, 1)})
    return elements


def may_need_sidecar(raster: Raster) -> bool:
    """GDAL itself uses one for a CRS that GeoTIFF keys cannot describe, such as a rotated pole."""
    unusual_crs = raster.crs is not None and ("CRS[" in raster.crs or "EXTENSION[" in raster.crs)
    return unusual_crs or any(map(_elements, raster.bands))


def complete_sidecar(geotiff: Path, raster: Raster) -> None:
    """Add to whatever GDAL wrote there."""
    path, additions = geotiff.with_name(geotiff.name + SUFFIX), [_elements(band) for band in raster.bands]
    if any(additions):
        root = ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("PAMDataset")
        for index, elements in enumerate(additions, 1):
            band = root.find(f"PAMRasterBand[@band='{index}']")
            (ElementTree.SubElement(root, "PAMRasterBand", band=str(index)) if band is None else band).extend(elements)
        ElementTree.ElementTree(root).write(path, "utf-8")

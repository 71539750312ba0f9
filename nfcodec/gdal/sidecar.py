"""GDAL's .aux.xml sidecar, for what a GeoTIFF cannot hold: class names, attribute tables and palette transparency."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from nfcodec.errors import FormatError
from nfcodec.format.header import Band, Raster, Tags
from nfcodec.gdal.hidden_facts import ATTRIBUTE_ELEMENTS

SUFFIX = ".aux.xml"


def _elements(band: Band) -> list[Element]:
    try:
        elements = [ElementTree.fromstring(text) for text in band.attributes]
    except ElementTree.ParseError as error:
        raise FormatError(f"a band's attributes are not XML: {error}") from error
    elements = [element for element in elements if element.tag in ATTRIBUTE_ELEMENTS]
    # GDAL makes the nodata entry transparent by itself.
    if any(colour[3] != 255 for value, colour in enumerate(band.palette) if value != band.nodata_value):
        elements.append(table := Element("ColorTable"))
        for colour in band.palette:
            SubElement(table, "Entry", {f"c{at}": str(channel) for at, channel in enumerate(colour, 1)})
    return elements


def may_need_sidecar(raster: Raster) -> bool:
    """GDAL itself uses one for a CRS that GeoTIFF keys cannot describe, such as a rotated pole."""
    unusual_crs = raster.crs is not None and ("CRS[" in raster.crs or "EXTENSION[" in raster.crs)
    return unusual_crs or any(map(_elements, raster.bands))


def _merge(raster_path: Path, elements: list[Element], band_elements: list[list[Element]]) -> None:
    """Put these in place of their like in whatever GDAL wrote there."""
    path = raster_path.with_name(raster_path.name + SUFFIX)
    root = ElementTree.parse(path).getroot() if path.exists() else Element("PAMDataset")
    parents = [(root, elements)]
    for index, additions in enumerate(band_elements, 1):
        band = root.find(f"PAMRasterBand[@band='{index}']")
        parents.append((SubElement(root, "PAMRasterBand", band=str(index)) if band is None else band, additions))
    for parent, additions in parents:
        replaced = {(element.tag, element.get("domain")) for element in additions}
        parent[:] = [old for old in parent if (old.tag, old.get("domain")) not in replaced] + additions
    ElementTree.ElementTree(root).write(path, "utf-8")


def complete_sidecar(geotiff: Path, raster: Raster) -> None:
    if any(additions := [_elements(band) for band in raster.bands]):
        _merge(geotiff, [], additions)


def _text_elements(**texts: object) -> list[Element]:
    elements = [Element(tag) for tag, text in texts.items() if text is not None]
    for element in elements:
        element.text = str(texts[element.tag])
    return elements


def tag_elements(tags: Tags) -> list[Element]:
    """For the namespaces that hold keys and values, and not a whole document."""
    elements = []
    for namespace, entries in tags.items():
        if not namespace.startswith(("xml:", "json:")):
            elements.append(Element("Metadata", {"domain": namespace} if namespace else {}))
            for key, text in entries.items():
                SubElement(elements[-1], "MDI", key=key).text = text
    return elements


def describe_in_sidecar(path: Path, raster: Raster) -> None:
    """For a format that holds little but cells."""
    band_elements = [
        _text_elements(Scale=band.scale, Offset=band.offset, UnitType=band.unit, Description=band.description)
        + tag_elements(band.tags)
        + _elements(band)
        for band in raster.bands
    ]
    _merge(path, _text_elements(SRS=raster.crs) + tag_elements(raster.tags), band_elements)

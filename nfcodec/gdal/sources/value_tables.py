"""ArcGIS's attribute table, a dBASE file beside the raster. GDAL reads it only from version 3.11 on."""

import struct
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from nfcodec.errors import explained
from nfcodec.gdal.environment import decode_text

SUFFIX = ".vat.dbf"
HEADER = struct.Struct("<4xIHH20x")  # The number of rows, and the bytes of the header and of a row.
COLUMN = struct.Struct("<11sc4xBB14x")  # A column's name, type, bytes and decimals.
# GDAL's numbers for a column's type and usage.
INTEGER, REAL, TEXT = "0", "1", "2"
USAGES = {"value": "5", "count": "1"}


def read_value_table(path: Path) -> str:
    """As GDAL's XML. A table of nothing but values and their counts is a histogram, and not thematic."""
    with explained(f"cannot read {path}", struct.error):
        data = path.read_bytes()
        rows, header_bytes, row_bytes = HEADER.unpack_from(data)
        starts = range(HEADER.size, header_bytes - COLUMN.size, COLUMN.size)
        columns = [COLUMN.unpack_from(data, start) for start in starts]
    names = [decode_text(column[0].partition(b"\0")[0]) for column in columns]
    thematic = any(name.lower() not in USAGES for name in names)
    table = Element("GDALRasterAttributeTable", tableType="thematic" if thematic else "athematic")
    for index, (name, (_, kind, _, decimals)) in enumerate(zip(names, columns, strict=True)):
        definition = SubElement(table, "FieldDefn", index=str(index))
        SubElement(definition, "Name").text = name
        SubElement(definition, "Type").text = TEXT if kind not in b"NF" else REAL if decimals else INTEGER
        SubElement(definition, "Usage").text = USAGES.get(name.lower(), "0")
    for index, start in enumerate(range(header_bytes, min(header_bytes + rows * row_bytes, len(data)), row_bytes or 1)):
        row = SubElement(table, "Row", index=str(index))
        start += 1  # Past the row's deletion mark.
        for _, _, length, _ in columns:
            SubElement(row, "F").text = decode_text(data[start : start + length].strip(b" \0"))
            start += length
    return tostring(table, "unicode")

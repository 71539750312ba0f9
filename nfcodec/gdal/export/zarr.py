"""Several bands as one Zarr array. GDAL reads such an array's nodata, scale, unit and CRS, but cannot write them."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil

from nfcodec.gdal.hidden_facts import as_vrt

UNWRITABLE = ("NoDataValue", "Scale", "Offset", "UnitType")


def _update_json(path: Path, changes: dict[str, Any]) -> None:
    if path.exists():
        document = json.loads(path.read_bytes())
        changes = changes | {
            key: document.get(key, {}) | value for key, value in changes.items() if isinstance(value, dict)
        }
        path.write_text(json.dumps(document | changes, indent=2))


def _describe(array: Path, source: Any) -> None:
    attributes: dict[str, Any] = {"units": source.units[0]} if len(set(source.units)) == 1 and source.units[0] else {}
    if (source.scales[0], source.offsets[0]) != (1, 0):
        attributes |= {"scale_factor": source.scales[0], "add_offset": source.offsets[0]}
    if source.crs:
        attributes["_CRS"] = {"wkt": source.crs.to_wkt(version="WKT2_2019")}
    fill: dict[str, Any] = {}
    if source.nodata is not None:
        number = int(source.nodata) if "int" in source.dtypes[0] else source.nodata
        # Zarr spells NaN and the infinities as JavaScript does, but in quotes.
        fill["fill_value"] = number if abs(number) < float("inf") else json.dumps(number)
    _update_json(array / ".zarray", fill)
    _update_json(array / ".zattrs", attributes)
    _update_json(array / "zarr.json", fill | {"attributes": attributes})


def copy_bands_to_zarr(geotiff: Path, store: Path, options: dict[str, Any]) -> None:
    vrt = as_vrt(str(geotiff))
    for band in vrt.iter("VRTRasterBand"):
        band[:] = [element for element in band if element.tag not in UNWRITABLE]
    rasterio.shutil.copy(ElementTree.tostring(vrt, "unicode"), store, driver="Zarr", **options)
    # It is an optional copy of the files that change below.
    (store / ".zmetadata").unlink(missing_ok=True)
    with rasterio.open(geotiff) as source:
        _describe(store / options.get("array_name", store.stem), source)
        if not source.nodata:
            return
        # GDAL left out the chunks of zeros, which would now read as nodata.
        with rasterio.open(store, "r+") as target:
            for _, window in target.block_windows(1):
                for index, cells in zip(source.indexes, source.read(window=window), strict=True):
                    if not cells.any():
                        target.write(cells, index, window)

"""A GRIB file's valid times, as a time coordinate."""

import numpy as np
from affine import Affine

from nfcodec.encoder.attachments import Attachments
from nfcodec.encoder.source import Source
from nfcodec.format.variable import Variable
from nfcodec.raster.cf_grid import GRID_MAPPING, axis_attributes, centres, grid_mapping_attributes
from nfcodec.raster.crs import parse_crs

TIME_ATTRIBUTES = {"standard_name": "time", "units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}


def add_times(source: Source) -> None:
    """Time is the bands' dimension if each band has its own, or else a coordinate along `band`."""
    raster = source.raster
    tags = [band.tags.get("", {}) for band in raster.bands]
    nodata = {band.nodata for band in raster.bands}
    # One array has one fill value.
    if len(nodata) > 1 or not all("GRIB_VALID_TIME" in band for band in tags):
        return
    times = np.array([int(band["GRIB_VALID_TIME"].split()[0]) for band in tags])
    steps = "time" if len(set(times)) == len(times) else "band"
    crs = parse_crs(raster.crs) if raster.crs else None
    transform = Affine(*raster.transform) if raster.transform else Affine.identity()
    arrays = {
        "time": ([steps], times, TIME_ATTRIBUTES),
        "band": ([steps], np.arange(len(tags)) + 1, {}),
        GRID_MAPPING: ([], np.int64(0), grid_mapping_attributes(crs, transform)),
    }
    for axis, values in centres(transform, raster.height, raster.width).items():
        arrays[axis.lower()] = ([axis.lower()], values, axis_attributes(crs)[axis])
    attributes: dict[str, object] = {
        key: text for key, text in tags[0].items() if all(t.get(key) == text for t in tags)
    }
    attributes |= {"grid_mapping": GRID_MAPPING, "coordinates": f"time band {GRID_MAPPING}"}
    if (fill := raster.bands[0].nodata_value) is not None:
        attributes["_FillValue"] = np.dtype(raster.dtype).type(fill)
    attachments = Attachments()
    raster.variable = Variable(
        shape=[len(tags), raster.height, raster.width],
        axes=[1, 2],
        name="band_data",
        dimensions=[steps, "y", "x"],
        attributes=attachments.attributes(attributes, source.name),
        companions={name: attachments.companion(name, *array) for name, array in arrays.items()},
        attachments=list(map(len, attachments.sealed)),
    )
    source.attachments = attachments.sealed

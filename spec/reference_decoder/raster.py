"""Sections 2 and 3: from chunks to planes, and from planes to the raster."""

import numpy as np

from .container import Container, box_of_tile, read_container, read_overviews
from .header import Band, Header
from .records import decode_chunk, read_model


def decode(data: bytes) -> np.ndarray:
    """The native grid. If any band has a mask plane, it is a masked array, masked where a cell is invalid."""
    return decode_container(read_container(data))


def decode_overviews(data: bytes) -> list[np.ndarray]:
    return [decode_container(overview) for overview in read_overviews(read_container(data))]


def decode_container(container: Container) -> np.ndarray:
    header = container.header
    shape = (len(header.bands), header.height, header.width)[-header.dimensions :]
    # The format defines what overflows and NaNs lead to, so they are no cause for a warning.
    with np.errstate(all="ignore"):
        planes = decode_planes(container)
        bands = bands_of(header, planes)
        if all(band.mask is None for band in header.bands):
            return bands.reshape(shape)
        invalid = [invalid_cells(band, cells, planes) for band, cells in zip(header.bands, bands, strict=True)]
    return np.ma.MaskedArray(bands.reshape(shape), np.stack(invalid).reshape(shape))


def decode_planes(container: Container) -> list[np.ndarray]:
    header = container.header
    model = read_model(container)
    planes = [np.empty((header.height, header.width), plane.dtype) for plane in header.planes]
    for number, records in enumerate(container.chunks):
        tile, group_number = divmod(number, len(header.groups))
        group = header.groups[group_number]
        box = box_of_tile(header, tile, has_seams=group.seam_step > 0)
        place = np.s_[box.top : box.top + header.tile_rows, box.left : box.left + header.tile_columns]
        box = box.transposed() if header.transposed else box
        for plane, cells in zip(group.planes, decode_chunk(records, header.version, group, box, model), strict=True):
            cells = cells.T if header.transposed else cells
            planes[plane.number][place] = cells[: header.tile_rows, : header.tile_columns]
    return planes


def bands_of(header: Header, planes: list[np.ndarray]) -> np.ndarray:
    stored = np.stack(planes[: header.data_planes])
    if header.dtype.kind == "b":
        return stored != 0
    if header.dtype.kind == "c":
        bands = np.empty(stored[::2].shape, header.dtype)
        bands.real, bands.imag = stored[::2], stored[1::2]  # Arithmetic would change NaNs and zeros.
        return bands
    return stored.view(header.dtype)


def number(text: str) -> int | float:
    return int(text) if text.removeprefix("-").isdigit() else float(text)


def invalid_cells(band: Band, cells: np.ndarray, planes: list[np.ndarray]) -> np.ndarray:
    if band.mask is not None:
        return planes[band.mask] == 0
    if band.nodata is None:
        return np.zeros(cells.shape, bool)
    if cells.dtype.kind in "biu":
        return cells.astype(object) == number(band.nodata)  # Python compares exactly; NumPy would round to f64.
    cells = cells.real
    nodata = cells.dtype.type(band.nodata)
    if np.isnan(nodata):
        return np.isnan(cells)
    return (cells == nodata) | (abs(cells - nodata) < abs(cells + nodata) * 2**-22)

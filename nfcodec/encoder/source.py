"""What the encoder reads from: windows of planes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from nfcodec.errors import NfzError, OptionError
from nfcodec.format.container import unseal_chunk
from nfcodec.format.header import Band, Raster
from nfcodec.format.limits import MAX_BANDS, MAX_SIDE, CellType
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata, fits, valid_cells
from nfcodec.format.variable import MAX_DIMENSIONS, Variable
from nfcodec.raster.masked_cells import MaskedCells


def nodata_text(nodata: Nodata) -> str | None:
    if nodata is None:
        return None
    whole = abs(nodata) < 2**64 and nodata == int(nodata)
    return str(int(nodata)) if whole else repr(float(nodata))


def check_declared(nodata: Nodata, dtype: str) -> None:
    if nodata is not None and not fits(nodata, np.dtype(dtype)):
        raise OptionError(f"`nodata` {nodata} is not a value that {dtype} can hold")


def check_shape(name: str, bands: int, height: int, width: int, dtype: str) -> None:
    if dtype not in CellType.__args__:  # type: ignore[attr-defined]
        raise NfzError(f"{name} has cells of type {dtype}, which is not supported")
    if not (1 <= bands <= MAX_BANDS and 1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise NfzError(
            f"{name} has {bands} bands of {width} x {height}; "
            f"it needs 1 to {MAX_BANDS} bands and 1 to {MAX_SIDE} cells a side"
        )


class Source:
    raster: Raster
    name: str
    files: Sequence[Path] = ()  # The local ones that it reads.
    attachments: Sequence[bytes] = ()  # Those of the raster's variable, with their checksums.
    stored_bytes = 0  # The size of its files, where that is known.
    rounded_members: Sequence[str] = ()  # The text grids in a VRT that have more digits than it gives.
    # Raises an NfzError if they have changed since it was opened.
    check_unchanged: Callable[[], None] = staticmethod(lambda: None)

    def opened(self) -> AbstractContextManager["Source"]:
        """For many reads in a row, from a source that would open its file for each."""
        return nullcontext(self)

    def attachment(self, attachment: int) -> bytes:
        """Without its checksum."""
        return unseal_chunk(attachment, self.attachments[attachment])

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        """(bands, rows, columns) in the raster's dtype. Bands count from 0."""
        raise NotImplementedError

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        """uint8, for a band that has a mask."""
        raise NotImplementedError

    @cached_property
    def _band_of_mask(self) -> dict[int | None, int]:
        return {band.mask: number for number, band in enumerate(self.raster.bands)}

    def read(self, planes: range, box: Box) -> list[MaskedCells]:
        raster = self.raster
        masks = {}
        bands = sorted({plane // raster.parts for plane in planes if plane < raster.data_planes})
        # numba would compile every kernel again for an array that is read-only or not aligned.
        found = np.require(self.read_bands(bands, box), requirements=["W", "A"]) if bands else ()
        cells = dict(zip(bands, found, strict=True))

        def mask_of(band: int) -> np.ndarray | None:
            plane = raster.bands[band].mask
            if plane is not None and plane not in masks:
                masks[plane] = self.read_mask(band, box)
            return masks.get(plane)  # type: ignore[arg-type]

        def cells_of(plane: int) -> MaskedCells:
            if plane >= raster.data_planes:
                return MaskedCells(mask_of(self._band_of_mask[plane]))  # type: ignore[arg-type]
            band, part = divmod(plane, raster.parts)
            values = cells[band]
            nodata = raster.bands[band].nodata_value
            mask = mask_of(band)
            if raster.parts == 1:
                nodata = None if raster.bit_coded else nodata
                reserved = raster.variable.reserved if raster.variable else ()
                return MaskedCells(values.view(raster.plane_type(plane)), nodata, mask, reserved)
            return (
                MaskedCells(values.imag, None, valid_cells(values, nodata, mask))
                if part
                else MaskedCells(values.real, nodata, mask)
            )

        return [cells_of(plane) for plane in planes]


class ArraySource(Source):
    name = "the array"

    def __init__(self, array: object, nodata: Nodata) -> None:
        try:
            values = np.asarray(array)
        except ValueError as error:
            raise NfzError("the array is not rectangular") from error
        if values.ndim > MAX_DIMENSIONS:
            raise NfzError(f"the array has {values.ndim} dimensions; the limit is {MAX_DIMENSIONS}")
        variable = Variable(list(values.shape), list(range(values.ndim))[-2:], from_memory=True)
        self._cells = values.reshape(variable.raster_shape)
        count, height, width = self._cells.shape
        check_shape(self.name, count, height, width, values.dtype.name)
        check_declared(nodata, values.dtype.name)
        masks: list[int | None] = [None] * count
        if isinstance(array, np.ma.MaskedArray):
            self._hidden = np.ma.getmaskarray(array).reshape(self._cells.shape)
            shared = (self._hidden == self._hidden[0]).all()
            first = count * (2 if values.dtype.kind == "c" else 1)
            masks = [first + (0 if shared and nodata is None else band) for band in range(count)]
        bands = [Band(nodata=nodata_text(nodata), mask=mask) for mask in masks]
        self.raster = Raster(width=width, height=height, dtype=values.dtype.name, bands=bands, dimensions=3)  # type: ignore[arg-type]
        if 1 <= values.ndim <= 3:
            self.raster.dimensions = values.ndim  # type: ignore[assignment]
        else:
            self.raster.variable = variable

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return self._cells[bands[0] : bands[-1] + 1, box.top : box.bottom, box.left : box.right].astype(
            self.raster.dtype, copy=False
        )

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        valid = valid_cells(self.read_bands([band], box)[0], self.raster.bands[band].nodata_value, None)
        return (valid & ~self._hidden[band, box.top : box.bottom, box.left : box.right]) * np.uint8(255)

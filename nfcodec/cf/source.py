"""A Source over one variable of a dataset, as that is stored: packed, and with nothing decoded."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray

from nfcodec.cf.missing import Missing
from nfcodec.cf.placement import place
from nfcodec.encoder.attachments import Attachments
from nfcodec.encoder.layout import TILE_SIDE
from nfcodec.encoder.source import Source, check_declared, check_shape, nodata_text
from nfcodec.encoder.streaming import SPAN_BYTES
from nfcodec.errors import NfzError
from nfcodec.format.header import LOSS_TAG, Band, Raster
from nfcodec.format.tiling import Box
from nfcodec.format.validity import Nodata, is_nodata
from nfcodec.format.variable import Variable
from nfcodec.io.scratch import ScratchArray
from nfcodec.raster.crs import crs_text
from nfcodec.raster.georeferencing import check_transform, wrap_period
from nfcodec.raster.variable_layout import Slab, read_bands

ReadSlab = Callable[[Slab], np.ndarray]
# If tiles would have each of a source's own chunks made more often than this, it is copied to disk first.
MAX_REREADS = 2


def blocks(variable: xarray.Variable) -> Iterator[Slab]:
    """Boxes of a bounded size that cover the variable, each of whole chunks where it has any."""
    sides = _chunk_shape(variable) or [1] * variable.ndim
    for axis in reversed(range(variable.ndim)):
        room = SPAN_BYTES // (math.prod(sides) * variable.dtype.itemsize)
        sides[axis] = min(sides[axis] * max(room, 1), variable.shape[axis])
    starts = (range(0, size, side) for size, side in zip(variable.shape, sides, strict=True))
    for corner in itertools.product(*starts):
        yield tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))


def _chunk_shape(variable: xarray.Variable) -> list[int]:
    """Empty if any part can be read by itself."""
    if variable.chunks:
        return [max(sizes) for sizes in variable.chunks]
    sizes = variable.encoding.get("chunksizes") or ()
    return list(map(min, sizes, variable.shape)) if len(sizes) == variable.ndim and not variable._in_memory else []


def _number(attributes: dict, name: str, default: float) -> float:
    values = np.ravel(attributes.get(name, default))
    usable = len(values) == 1 and values.dtype.kind in "iuf" and np.isfinite(values[0])
    return float(values[0]) if usable else default


def _bands(attributes: dict, count: int, nodata: Nodata, first_mask: int | None) -> list[Band]:
    unit = attributes.get("units")
    names = attributes.get("long_name")
    if not (isinstance(names, tuple | list) and len(names) == count):  # rioxarray's form for bands' names.
        names = [None] * count
    return [
        Band(
            nodata=nodata_text(nodata),
            mask=None if first_mask is None else first_mask + number,
            description=name if isinstance(name, str) else None,
            unit=unit if isinstance(unit, str) else None,
            scale=_number(attributes, "scale_factor", 1.0),
            offset=_number(attributes, "add_offset", 0.0),
            tags={"": {"flag_meanings": str(attributes["flag_meanings"])}} if "flag_meanings" in attributes else {},
        )
        for number, name in enumerate(names)
    ]


class VariableSource(Source):
    def __init__(
        self,
        dataset: xarray.Dataset,
        variable_name: str,
        read: ReadSlab,
        name: str,
        nodata: Nodata,
        default_fill: Nodata = None,
    ) -> None:
        """`dataset` holds the variable and its companions. `read` gives a part of the variable's stored values."""
        self.name = name
        self._stored = stored = dataset.variables[variable_name]
        self.read_slab = read
        self._copy: ScratchArray | None = None
        attributes = dict(stored.attrs)
        if len(set(stored.dims)) < stored.ndim:
            raise NfzError(f"{name}: {variable_name} has a dimension twice")
        placement = place(dataset, variable_name)
        signed = stored.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
        self._dtype = np.dtype(f"u{stored.dtype.itemsize}" if signed else stored.dtype.name)
        self._variable = variable = Variable(list(stored.shape), placement.axes, placement.reversed, signed=signed)
        count, height, width = variable.raster_shape
        check_shape(name, count, height, width, self._dtype.name)
        check_declared(nodata, self._dtype.name)
        self._missing = Missing.of(attributes, stored.dtype, self._dtype, default_fill, nodata)
        if nodata is not None:
            key = "missing_value" if "_FillValue" in attributes else "_FillValue"
            fills = np.array([*self._missing.declared][: None if key == "missing_value" else 1], self._dtype)
            attributes[key] = fills.view(stored.dtype.name).squeeze()[()]

        attachments = Attachments()
        variable.name = variable_name
        variable.dimensions = list(map(str, stored.dims))
        variable.unlimited = sorted(map(str, set(dataset.encoding.get("unlimited_dims", ())) & set(dataset.dims)))
        variable.irregular = placement.irregular
        variable.reserved = self._missing.reserved
        variable.attributes = attachments.attributes(attributes, variable_name)
        variable.global_attributes = attachments.attributes(dataset.attrs, "the file")
        variable.companions = {
            str(key): attachments.companion(str(key), companion.dims, companion.values, companion.attrs)
            for key, companion in dataset.variables.items()
            if key != variable_name
        }
        variable.attachments = list(map(len, attachments.sealed))
        self.attachments = attachments.sealed

        nodata, needs_masks = self._survey()
        first_mask = count * (2 if self._dtype.kind == "c" else 1) if needs_masks else None
        if placement.transform is not None:
            check_transform(placement.transform, (height, width), name)
        losses = (value for key, value in (dataset.attrs | attributes).items() if str(key).endswith(LOSS_TAG))
        loss = next(losses, None)
        self.raster = Raster(
            width=width,
            height=height,
            dtype=self._dtype.name,  # type: ignore[arg-type]
            bands=_bands(attributes, count, nodata, first_mask),
            dimensions=2 if count == 1 else 3,
            crs=crs_text(placement.crs),
            transform=None if placement.transform is None else tuple(placement.transform[:6]),
            tags={} if loss is None else {"": {LOSS_TAG: str(loss)}},
            variable=variable,
        )
        self.raster.wrap = wrap_period(self.raster)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copy": None, "_stored": None}

    def _cells(self, slab: Slab) -> np.ndarray:
        values = np.asarray(self._copy.read(slab) if self._copy else self.read_slab(slab))
        return values.astype(values.dtype.name, copy=False).view(self._dtype)

    def _survey(self) -> tuple[Nodata, bool]:
        """The raster's nodata, and whether other cells are invalid too. That may take a pass over the variable."""
        missing = self._missing
        chunk = _chunk_shape(self._stored)
        rereads = math.prod(-(-chunk[axis] // TILE_SIDE) for axis in self._variable.axes) if chunk else 1
        copy: Any = ScratchArray(self._stored.shape, self._dtype) if rereads > MAX_REREADS else None
        nodata = next(iter(missing.declared), None)
        candidates = [value for value in missing.values if repr(value) != repr(nodata)]
        needs_masks = False
        for slab in blocks(self._stored):
            if not copy and (needs_masks or not (candidates or missing.has_limits)):
                break
            cells = self._cells(slab)
            if copy:
                copy.write(slab, cells)
            for value in [value for value in candidates if is_nodata(cells, value).any()]:
                candidates.remove(value)
                needs_masks |= nodata is not None
                nodata = value if nodata is None else nodata
            needs_masks |= missing.has_limits and bool((missing.outside(cells) & ~is_nodata(cells, nodata)).any())
        self._copy = copy
        return nodata, needs_masks

    def read_bands(self, bands: list[int], box: Box) -> np.ndarray:
        return read_bands(self._variable, self._cells, range(bands[0], bands[-1] + 1), box)

    def read_mask(self, band: int, box: Box) -> np.ndarray:
        return ~self._missing.invalid(self.read_bands([band], box)[0]) * np.uint8(255)

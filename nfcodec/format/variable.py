"""What makes a raster a named array of any number of dimensions. Spec: 3, Header."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from nfcodec.errors import FormatError
from nfcodec.format.frames import pack_values, unpack_values

MAX_DIMENSIONS = 32
MAX_VALUES = 2**30  # In one coordinate.
MAX_ATTACHMENT_BYTES = 2**31
MAX_ATTACHMENTS = 4096
ATTACHMENT_ZSTD_LEVEL = 9
Length = Annotated[int, Meta(ge=0, le=2**62)]
Shape = Annotated[list[Length], Meta(max_length=MAX_DIMENSIONS)]
NUMBER_TYPES = r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)|S\d{1,6}"


class Value(Struct, omit_defaults=True):
    """An array, or a container that JSON has no form for."""

    type: Annotated[str, Meta(pattern=rf"^({NUMBER_TYPES}|text|object|bytes|list|tuple|dict)$")]
    shape: Shape = []
    data: bytes = b""
    items: "list[Attribute]" = []
    attachment: Length | None = None
    coding: Literal["differences", "nfz"] = "differences"

    def __post_init__(self) -> None:
        if math.prod(self.shape) > MAX_VALUES:
            raise ValueError(f"an array has more than {MAX_VALUES} values")


Attribute = str | bool | int | float | Value | None
Attributes = dict[str, Attribute]


class Companion(Struct, omit_defaults=True):
    """A coordinate, its bounds, a grid mapping or any other variable that goes with the raster's."""

    dimensions: list[str]
    values: Value
    attributes: Attributes = {}

    def __post_init__(self) -> None:
        if len(self.dimensions) != len(self.values.shape):
            raise ValueError("a coordinate's dimensions do not fit its values")


class Variable(Struct, omit_defaults=True):
    shape: Shape
    axes: Annotated[list[Length], Meta(max_length=2)]  # The raster's rows and columns, or only its columns.
    reversed: list[Length] = []  # Those of `axes` that the raster has in the opposite order.
    name: str | None = None  # None for a bare array.
    dimensions: list[str] = []
    unlimited: list[str] = []
    signed: bool = False  # Whether the raster's unsigned cells are stored as signed ones.
    from_memory: bool = False
    irregular: str | None = None  # Why no transform describes its coordinates.
    reserved: list[float] = []  # Values that a lossy cell must neither take nor cross.
    attributes: Attributes = {}
    global_attributes: Attributes = {}
    companions: dict[str, Companion] = {}
    attachments: Annotated[
        list[Annotated[int, Meta(ge=4, le=MAX_ATTACHMENT_BYTES)]], Meta(max_length=MAX_ATTACHMENTS)
    ] = []

    def __post_init__(self) -> None:
        distinct = len(set(self.axes)) == len(self.axes) == min(len(self.shape), 2)
        if not (distinct and set(self.reversed) <= set(self.axes) <= set(range(len(self.shape)))):
            raise ValueError("a variable's axes do not fit its shape")
        if len(set(self.dimensions)) != (0 if self.name is None else len(self.shape)):
            raise ValueError("a variable's dimensions do not fit its shape")
        sizes = dict(zip(self.dimensions, self.shape, strict=False))
        for companion in self.companions.values():
            for dimension, size in zip(companion.dimensions, companion.values.shape, strict=True):
                if sizes.setdefault(dimension, size) != size:
                    raise ValueError("a dimension has two sizes")

    @property
    def step_axes(self) -> list[int]:
        """Those whose steps are the raster's bands, with the last one changing fastest."""
        return [axis for axis in range(len(self.shape)) if axis not in self.axes]

    def stored_type(self, cell_type: str) -> np.dtype:
        """That of its values, for a raster with this `dtype`."""
        return np.dtype(cell_type.removeprefix("u") if self.signed else cell_type)

    @property
    def raster_shape(self) -> tuple[int, int, int]:
        height, width = [1, 1, *(self.shape[axis] for axis in self.axes)][-2:]
        return math.prod(self.shape[axis] for axis in self.step_axes), height, width


def _unsigned(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"u{math.gcd(dtype.itemsize, 8)}")


def pack_differences(values: np.ndarray) -> bytes:
    """Of the values' bits, so that evenly spaced ones take next to nothing."""
    bits = np.ascontiguousarray(values).reshape(-1).view(_unsigned(values.dtype))
    return pack_values(np.diff(bits, prepend=bits.dtype.type(0)), ATTACHMENT_ZSTD_LEVEL)


def unpack_differences(frame: bytes, dtype: np.dtype, count: int) -> np.ndarray:
    unsigned = _unsigned(dtype)
    if not 0 < count * dtype.itemsize <= 8 * MAX_VALUES:
        raise FormatError("an attachment has an impossible size")
    differences = unpack_values(frame, unsigned, count * dtype.itemsize // unsigned.itemsize)
    return np.cumsum(differences, dtype=unsigned).view(dtype)

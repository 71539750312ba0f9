"""The header. It is stored as JSON, without the keys that have their default. Spec: 3, Header."""

import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from nfcodec.format.limits import (
    MAX_BANDS,
    MAX_CHUNK_CELLS,
    MAX_FREQUENCIES,
    MAX_GROUP_PLANES,
    MAX_LAYER_UNITS,
    MAX_LAYERS,
    MAX_NETWORKS,
    MAX_SIDE,
    MAX_TILE_CELLS,
    MAX_TILE_SIDE,
    MAX_VERSION_1_GROUP_PLANES,
    MAX_WEIGHTS,
    Activation,
    CellType,
    WeightFormat,
)
from nfcodec.format.variable import Variable

Count = Annotated[int, Meta(ge=0, le=2**62)]
Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
TileSide = Annotated[int, Meta(ge=1, le=MAX_TILE_SIDE)]
Channel = Annotated[int, Meta(ge=0, le=255)]
Number = Annotated[str, Meta(pattern=r"^(-?\d{1,20}(\.\d{1,30})?(e[-+]\d{1,3})?|nan|-?inf)$")]
Tags = dict[str, dict[str, str]]  # By namespace; "" is the default one.
# A decoded lossy raster says in this tag how far its cells may be from the original's.
LOSS_TAG = "NFZ_MAX_ERROR"


def round_to_digits(number: float, digits: int = 6) -> float:
    """A measurement with few digits, which saves header bytes, and finite, as JSON needs."""
    return float(f"{min(number, 1e308):.{digits}g}")


def require(condition: object, message: str) -> None:
    """msgspec reports a ValueError together with the field's path."""
    if not condition:
        raise ValueError(message)


class HeaderObject(Struct, omit_defaults=True):
    pass


class Band(HeaderObject):
    nodata: Number | None = None  # Text, because JSON has no NaN and loses 64-bit integers.
    mask: Count | None = None  # The plane that is zero where this band is invalid.
    color: str = "undefined"
    description: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    attributes: list[str] = []  # Class names and the attribute table, as GDAL's XML.
    palette: list[tuple[Channel, Channel, Channel, Channel]] = []
    tags: Tags = {}

    @property
    def nodata_value(self) -> int | float | None:
        if self.nodata is None:
            return None
        return int(self.nodata) if self.nodata.lstrip("-").isdigit() else float(self.nodata)

    @property
    def discrete(self) -> bool:
        """Whether values between two of its values mean nothing."""
        return bool(self.palette) or self.color in ("palette", "alpha") or self.has_classes

    @property
    def has_classes(self) -> bool:
        """By class names, by an attribute table that is thematic (GDAL's default), or by CF's or Imagine's tag."""
        start_tags = (text[: text.find(">")] for text in self.attributes)
        tags = self.tags.get("", {})
        declared = "flag_meanings" in tags or tags.get("LAYER_TYPE") == "thematic"
        return declared or any("athematic" not in tag for tag in start_tags)


class ControlPoint(HeaderObject):
    row: float
    col: float
    x: float
    y: float
    z: float = 0.0
    id: str = ""
    info: str = ""


class Raster(HeaderObject, dict=True):
    """What was compressed, apart from its cells."""

    width: Side
    height: Side
    dtype: CellType
    bands: Annotated[list[Band], Meta(min_length=1, max_length=MAX_BANDS)]
    dimensions: Literal[1, 2, 3] = 2  # Of the array that `decode` returns.
    wrap: Count = 0  # The east-west period in cells.
    crs: str | None = None
    transform: tuple[float, float, float, float, float, float] | None = None
    gcps: list[ControlPoint] = []
    gcp_crs: str | None = None
    tags: Tags = {}
    variable: Variable | None = None

    def __post_init__(self) -> None:
        require(self.wrap <= self.width, "wrap is larger than the width")
        require(self.dimensions == 3 or len(self.bands) == 1, "several bands need three dimensions")
        require(self.dimensions > 1 or self.height == 1, "one dimension needs a height of 1")

    @property
    def parts(self) -> int:
        """Planes for each band."""
        return 2 if self.dtype.startswith("complex") else 1

    @property
    def bit_coded(self) -> bool:
        """Whether the planes hold only the cells' bits, so that they must come back exactly."""
        return self.dtype in ("bool", "float16")

    @property
    def data_planes(self) -> int:
        return len(self.bands) * self.parts

    @cached_property
    def planes(self) -> int:
        return max(self.data_planes, *((band.mask or 0) + 1 for band in self.bands))

    @property
    def cells(self) -> int:
        return self.width * self.height * len(self.bands)

    @property
    def raw_bytes(self) -> int:
        return self.cells * np.dtype(self.dtype).itemsize

    def reduced_shape(self, factor: int) -> tuple[int, int]:
        """The rows and columns of an overview."""
        return -(-self.height // factor), -(-self.width // factor)

    def planes_of_band(self, band: int) -> list[int]:
        """Those of its cells, and that of its mask."""
        mask = self.bands[band].mask
        return [*range(band * self.parts, (band + 1) * self.parts), *([] if mask is None else [mask])]

    @property
    def earlier_loss(self) -> float | None:
        """How far the cells may already be from an original. Some formats put a prefix before a tag's name."""
        for key, text in self.tags.get("", {}).items():
            if key.upper().endswith(LOSS_TAG):
                with suppress(ValueError):
                    return float(text) if 0 < float(text) < math.inf else None
        return None

    def is_exact(self, plane: int) -> bool:
        """Whether the plane stays lossless whatever the target."""
        return plane >= self.data_planes or self.bit_coded or self.bands[plane // self.parts].discrete

    def plane_type(self, plane: int) -> np.dtype:
        """Masks and bool are bytes, float16 is its bits, and complex is two floats."""
        stand_ins = {"bool": "uint8", "float16": "uint16", "complex64": "float32", "complex128": "float64"}
        return np.dtype(stand_ins.get(self.dtype, self.dtype) if plane < self.data_planes else "uint8")


class Architecture(HeaderObject):
    activation: Activation
    weights: WeightFormat
    sizes: Annotated[
        list[Annotated[int, Meta(ge=1, le=MAX_LAYER_UNITS)]], Meta(min_length=2, max_length=MAX_LAYERS + 2)
    ]
    fixed_point: bool = False  # Whether it is evaluated in integers.

    @property
    def parameters(self) -> int:
        """The layers' weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))


class Plane(HeaderObject):
    network: Count | None = None
    guides: Annotated[int, Meta(ge=0, le=2)] = 0  # How many of the planes just before it the network sees.
    chained: bool = False  # Whether it is coded against a weighted sum of earlier planes.
    range: tuple[float, float] | None = None  # Of its usable cells.
    holes: bool = False  # Whether any cell is not usable.


def united_range(planes: Iterable[Plane]) -> tuple[float, float] | None:
    ranges = [plane.range for plane in planes if plane.range]
    return (min(low for low, _ in ranges), max(high for _, high in ranges)) if ranges else None


class Group(HeaderObject):
    """Planes that share a chunk in each tile."""

    planes: Annotated[list[Plane], Meta(min_length=1, max_length=MAX_GROUP_PLANES)]
    seam_step: Annotated[float, Meta(ge=0)] = 0.0

    def __post_init__(self) -> None:
        require(all(plane.guides <= at for at, plane in enumerate(self.planes)), "a guide is outside its group")
        require(not any(plane.guides for plane in self.planes) or not self.is_chain, "a chain has guides")

    @property
    def is_chain(self) -> bool:
        return any(plane.chained for plane in self.planes)


class Multiscale(HeaderObject, tag="multiscale", tag_field="kind"):
    # Each pass's bin width over the last pass's, from the last pass back. The final entry repeats.
    narrowing: Annotated[tuple[Annotated[float, Meta(ge=2**-8, le=1)], ...], Meta(min_length=1, max_length=32)] = (1.0,)
    pull: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    output_contexts: bool = False


class Field(HeaderObject, tag="field", tag_field="kind"):
    coordinates: Literal["x", "xy", "xyz"]
    # The coordinate of the first edge and of one cell's extent. For xyz: longitude and latitude, in turns.
    columns: tuple[float, float]
    rows: tuple[float, float]
    offsets: list[float]
    scales: list[float]
    frequencies: Annotated[int, Meta(ge=0, le=MAX_FREQUENCIES)] = 0


class Rounding(HeaderObject):
    """What plain rounding of the trained weights to one format does, estimated from a sample."""

    weight_bytes: Count
    extra_bytes: int | None = None  # Multiscale: the growth of the corrections.
    drift_mean: float | None = None  # Fields: the move of the output.
    drift_max: float | None = None


class Notes(HeaderObject):
    """What the encoder was asked for and what it measured. Decoding needs none of it."""

    preset: str = "multiscale"
    bound: float | None = None
    variable: str | None = None
    sea_level: float | None = None
    declared_nodata: bool = False
    assigned_crs: bool = False
    lossless: bool = False
    rmse: float = 0.0
    max_error: float = 0.0
    weighted_rmse: float | None = None
    between_rmse: float | None = None
    advice: str | None = None
    rounding: dict[str, Rounding] = {}


class Header(HeaderObject):
    raster: Raster
    groups: list[Group]
    model: Multiscale | Field
    notes: Notes
    tile: tuple[TileSide, TileSide] = (512, 512)
    networks: Annotated[list[Architecture], Meta(max_length=MAX_NETWORKS)] = []
    transposed: bool = False  # Whether chunks hold their boxes with rows and columns swapped.

    def check(self, version: int) -> None:
        """The rules that span its parts."""
        raster = self.raster
        planes = self.planes
        require(math.prod(self.tile) <= MAX_TILE_CELLS, f"a tile has more than {MAX_TILE_CELLS} cells")
        longest = max((len(group.planes) for group in self.groups), default=0)
        cells = min(self.tile[0], raster.height) * min(self.tile[1], raster.width)
        require(longest * cells <= MAX_CHUNK_CELLS, f"a chunk has more than {MAX_CHUNK_CELLS} cells")
        is_first_version = longest <= MAX_VERSION_1_GROUP_PLANES and not any(plane.chained for plane in planes)
        require(version > 1 or is_first_version, "version 1 has neither long groups nor chains")
        is_new_multiscale = version > 1 and isinstance(self.model, Multiscale)
        require(is_new_multiscale or not self.transposed, "its chunks cannot be transposed")
        for network in self.networks:
            is_allowed = is_new_multiscale and network.activation == "relu"
            require(is_allowed or not network.fixed_point, "this network cannot be evaluated in fixed point")
        shape = (len(raster.bands), raster.height, raster.width)
        require(raster.variable is None or raster.variable.raster_shape == shape, "the variable is not the raster")
        require(len(planes) == raster.planes, "the groups do not hold the bands' planes")
        require(
            all((plane.network or 0) < len(self.networks) for plane in planes if plane.network is not None),
            "a network is missing",
        )
        require(sum(net.parameters for net in self.networks) <= MAX_WEIGHTS, f"more than {MAX_WEIGHTS} weights")
        if isinstance(field := self.model, Field):
            inputs = 2 * field.frequencies or len(field.coordinates)
            ends = [(net.sizes[0], net.sizes[-1]) for net in self.networks]
            require(ends == [(inputs, raster.data_planes)], "the network does not fit the field")
            require(len(field.offsets) == len(field.scales) == raster.data_planes, "a band has no scale")
            require(not any(group.seam_step for group in self.groups), "a field has seams")

    def decoded_raster(self, added_error: float = 0.0) -> Raster:
        """The raster as other programs get it: if cells were changed, a tag says by how much in all."""
        raster = self.raster
        notes = self.notes
        loss = added_error + (0.0 if notes.lossless else notes.bound or notes.max_error)
        if not loss:
            return raster
        total = min(loss + (raster.earlier_loss or 0.0), sys.float_info.max)
        tags = {key: text for key, text in raster.tags.get("", {}).items() if not key.upper().endswith(LOSS_TAG)}
        return replace(raster, tags=raster.tags | {"": tags | {LOSS_TAG: repr(total).removesuffix(".0")}})

    @property
    def planes(self) -> list[Plane]:
        return [plane for group in self.groups for plane in group.planes]

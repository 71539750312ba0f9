"""Section 3: the header. Keys that only describe the cells, such as `crs` and `tags`, are not read."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from .conventions import decompress, require
from .json_values import a_boolean, a_list, a_number, an_integer, an_object, numbers, one_of, parse

DICTIONARY = Path(__file__).parent.parent / "dictionary.txt"
INTEGER_TYPES = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
STORED_AS = {"bool": "uint8", "float16": "uint16", "complex64": "float32", "complex128": "float64"}
RASTER_TYPES = [*INTEGER_TYPES, "float32", "float64", *STORED_AS]
NODATA_TEXT = re.compile(r"nan|-?inf|-?[0-9]{1,20}(\.[0-9]{1,30})?(e[-+][0-9]{1,3})?")


@dataclass
class Band:
    nodata: str | None
    mask: int | None


@dataclass
class Plane:
    number: int  # Among all planes of the file.
    dtype: np.dtype
    network: int | None
    guides: int
    chained: bool


@dataclass
class Group:
    planes: list[Plane]
    seam_step: float


@dataclass
class MultiscaleModel:
    narrowing: list[float]
    pull: float
    output_contexts: bool


@dataclass
class FieldModel:
    coordinates: str
    columns: list[float]
    rows: list[float]
    offsets: list[float]
    scales: list[float]
    frequencies: int


@dataclass
class Architecture:
    activation: str
    weights: str
    sizes: list[int]
    fixed_point: bool


@dataclass
class Header:
    version: int
    width: int
    height: int
    dtype: np.dtype
    dimensions: int
    bands: list[Band]
    data_planes: int
    groups: list[Group]
    model: MultiscaleModel | FieldModel
    tile_rows: int
    tile_columns: int
    networks: list[Architecture]
    transposed: bool

    @property
    def planes(self) -> list[Plane]:
        return [plane for group in self.groups for plane in group.planes]

    @property
    def tiles_down(self) -> int:
        return (self.height + self.tile_rows - 1) // self.tile_rows

    @property
    def tiles_across(self) -> int:
        return (self.width + self.tile_columns - 1) // self.tile_columns

    @property
    def has_frequencies(self) -> bool:
        return isinstance(self.model, FieldModel) and self.model.frequencies > 0


def read_header(frame: bytes, version: int) -> Header:
    text = decompress(frame, 2**24, DICTIONARY.read_bytes())
    require(text.count(b"{") + text.count(b"[") <= 2**20, "the header has too many brackets")
    keys = an_object(parse(text), "the header")
    an_object(keys.get("notes"), "notes")
    raster = an_object(keys.get("raster"), "raster")
    dtype = np.dtype(one_of(raster.get("dtype"), "dtype", RASTER_TYPES))
    bands = [read_band(band) for band in a_list(raster.get("bands"), "bands", 1, 65535)]
    data_planes = len(bands) * (2 if dtype.kind == "c" else 1)
    tile = a_list(keys.get("tile", [512, 512]), "tile", 2, 2)
    header = Header(
        version=version,
        width=an_integer(raster.get("width"), "width", 1, 2**31 - 1),
        height=an_integer(raster.get("height"), "height", 1, 2**31 - 1),
        dtype=dtype,
        dimensions=an_integer(raster.get("dimensions", 2), "dimensions", 1, 3),
        bands=bands,
        data_planes=data_planes,
        groups=read_groups(keys.get("groups"), STORED_AS.get(dtype.name, dtype.name), data_planes),
        model=read_model(keys.get("model"), data_planes),
        tile_rows=an_integer(tile[0], "tile", 1, 16384),
        tile_columns=an_integer(tile[1], "tile", 1, 16384),
        networks=[read_architecture(network) for network in a_list(keys.get("networks", []), "networks", 0, 16)],
        transposed=a_boolean(keys.get("transposed", False), "transposed"),
    )
    an_integer(raster.get("wrap", 0), "wrap", 0, header.width)
    check_layout(header)
    check_networks(header)
    return header


def optional_position(value: Any, name: str) -> int | None:
    return None if value is None else an_integer(value, name, 0)


def read_band(value: Any) -> Band:
    keys = an_object(value, "a band")
    nodata = keys.get("nodata")
    require(nodata is None or (isinstance(nodata, str) and NODATA_TEXT.fullmatch(nodata)), "nodata is not a number")
    return Band(nodata, optional_position(keys.get("mask"), "mask"))


def read_groups(value: Any, data_type: str, data_planes: int) -> list[Group]:
    groups = []
    number = 0
    for group in a_list(value, "groups"):
        planes = []
        for plane in a_list(an_object(group, "a group").get("planes"), "planes", 1, 256):
            network = optional_position(an_object(plane, "a plane").get("network"), "network")
            guides = an_integer(plane.get("guides", 0), "guides", 0, min(len(planes), 2))
            chained = a_boolean(plane.get("chained", False), "chained")
            planes.append(
                Plane(number, np.dtype(data_type if number < data_planes else "uint8"), network, guides, chained)
            )
            number += 1
        groups.append(Group(planes, a_number(group.get("seam_step", 0), "seam_step", low=0)))
    return groups


def read_model(value: Any, data_planes: int) -> MultiscaleModel | FieldModel:
    keys = an_object(value, "model")
    if one_of(keys.get("kind"), "model kind", ["multiscale", "field"]) == "multiscale":
        narrowing = a_list(keys.get("narrowing", [1]), "narrowing", 1, 32)
        return MultiscaleModel(
            narrowing=[a_number(entry, "narrowing", 2**-8, 1) for entry in narrowing],
            pull=a_number(keys.get("pull", 0), "pull", 0, 0.5),
            output_contexts=a_boolean(keys.get("output_contexts", False), "output_contexts"),
        )
    return FieldModel(
        coordinates=one_of(keys.get("coordinates"), "coordinates", ["x", "xy", "xyz"]),
        columns=numbers(keys.get("columns"), "columns", 2),
        rows=numbers(keys.get("rows"), "rows", 2),
        offsets=numbers(keys.get("offsets"), "offsets", data_planes),
        scales=numbers(keys.get("scales"), "scales", data_planes),
        frequencies=an_integer(keys.get("frequencies", 0), "frequencies", 0, 1024),
    )


def read_architecture(value: Any) -> Architecture:
    keys = an_object(value, "a network")
    return Architecture(
        activation=one_of(keys.get("activation"), "activation", ["relu", "gelu", "tanh", "sine"]),
        weights=one_of(keys.get("weights"), "weight format", ["float32", "float16", "int8"]),
        sizes=[an_integer(size, "sizes", 1, 2048) for size in a_list(keys.get("sizes"), "sizes", 2, 18)],
        fixed_point=a_boolean(keys.get("fixed_point", False), "fixed_point"),
    )


def check_layout(header: Header) -> None:
    require(header.tile_rows * header.tile_columns <= 2**20, "the tile is too large")
    require(len(header.bands) == 1 or header.dimensions == 3, "several bands need 3 dimensions")
    require(header.dimensions > 1 or header.height == 1, "1 dimension needs a height of 1")
    tile_cells = min(header.tile_rows, header.height) * min(header.tile_columns, header.width)
    for group in header.groups:
        is_chain = any(plane.chained for plane in group.planes)
        require(len(group.planes) * tile_cells <= 2**22, "a chunk is too large")
        require(not (is_chain and any(plane.guides for plane in group.planes)), "a chain has guides")
        require(header.version > 1 or not (is_chain or len(group.planes) > 4), "version 1 has no chains or long groups")
    highest_mask = max((band.mask for band in header.bands if band.mask is not None), default=0)
    require(len(header.planes) == max(header.data_planes, highest_mask + 1), "wrong number of planes")


def check_networks(header: Header) -> None:
    layers = [layer for network in header.networks for layer in pairwise(network.sizes)]
    require(sum((inputs + 1) * outputs for inputs, outputs in layers) <= 2**23, "the networks are too large")
    is_new_multiscale = header.version > 1 and isinstance(header.model, MultiscaleModel)
    require(is_new_multiscale or not header.transposed, "the chunks cannot be transposed")
    for network in header.networks:
        require(not network.fixed_point or (is_new_multiscale and network.activation == "relu"), "no fixed point here")
    ends = [(network.sizes[0], network.sizes[-1]) for network in header.networks]
    used = {plane.network for plane in header.planes if plane.network is not None}
    require(all(position < len(header.networks) for position in used), "a plane's network is missing")
    if isinstance(header.model, FieldModel):
        inputs = 2 * header.model.frequencies or len(header.model.coordinates)
        require(ends == [(inputs, header.data_planes)], "a field needs one network that fits it")
        require(all(group.seam_step == 0 for group in header.groups), "a field has no seams")
        return
    require(len(used) == len(header.networks), "a network is unused")
    for plane in header.planes:
        if plane.network is not None:
            require(
                ends[plane.network] == (41 + 11 * (plane.guides + plane.chained), 12),
                "a network does not fit its plane",
            )

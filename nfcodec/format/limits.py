"""The header's choices and limits. Spec: 3, Header. It imports nothing heavy, since the command's help needs it."""

from typing import Literal

MAX_SIDE = 2**31 - 1  # GDAL's own limit.
MAX_BANDS = 65535  # GeoTIFF's own limit.
# These bound a decoder thread's memory.
MAX_TILE_SIDE = 16384
MAX_TILE_CELLS = 2**20
MAX_GROUP_PLANES = 256
MAX_CHUNK_CELLS = 2**22
MAX_VERSION_1_GROUP_PLANES = 4
MAX_NETWORKS = 16
MAX_LAYERS = 16
MAX_LAYER_UNITS = 2048
MAX_FREQUENCIES = 1024
MAX_WEIGHTS = 2**23  # In all networks together: a hundred times the largest preset.

Activation = Literal["relu", "gelu", "tanh", "sine"]
WeightFormat = Literal["float32", "float16", "int8"]
CellType = Literal[
    "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64",
    "float16", "float32", "float64", "complex64", "complex128",
]  # fmt: skip

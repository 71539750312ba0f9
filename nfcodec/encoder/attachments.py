"""Turns attributes and coordinates into header values. Large arrays are coded, and follow the chunks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from nfcodec.encoder.options import check_options
from nfcodec.encoder.source import ArraySource
from nfcodec.errors import NfzError
from nfcodec.format.container import seal_chunk
from nfcodec.format.variable import (
    MAX_ATTACHMENT_BYTES,
    MAX_ATTACHMENTS,
    MAX_VALUES,
    Attribute,
    Attributes,
    Companion,
    Value,
    pack_differences,
)

MAX_INLINE_BYTES = 64
MIN_BYTES_FOR_MODEL = 8192  # After Zstandard. The model's weights would outweigh its gain on less.


class Attachments:
    def __init__(self) -> None:
        self.sealed: list[bytes] = []

    def array(self, values: np.ndarray, name: str) -> Value:
        shape = list(values.shape)
        kind = values.dtype.kind
        if values.size > MAX_VALUES or len(self.sealed) == MAX_ATTACHMENTS:
            raise NfzError(f"{name} does not fit; the limit is {MAX_ATTACHMENTS} arrays of {MAX_VALUES} values")
        if kind in "UTO" and all(isinstance(item, str) for item in values.flat):
            return Value("text" if kind == "U" else "object", shape, items=list(map(str, values.flat)))
        if kind not in "biufcS" or values.dtype.char in "gG":
            raise NfzError(f"{name} has values of type {values.dtype}, which a .nfz cannot hold")
        values = values.astype(values.dtype.newbyteorder("<"), copy=False)
        type_name = f"S{values.itemsize}" if kind == "S" else values.dtype.name
        if values.nbytes <= MAX_INLINE_BYTES:
            return Value(type_name, shape, values.tobytes())
        value = Value(type_name, shape, attachment=len(self.sealed))
        data = pack_differences(values)
        if len(data) >= MIN_BYTES_FOR_MODEL and values.ndim >= 2 and kind in "iuf":
            # Importing the encoder would slow every command that only reads.
            from nfcodec.encoder.job import EncodingJob
            from nfcodec.encoder.pipeline import encode_to_bytes

            source = ArraySource(values.reshape(values.shape[0], -1), None)
            modelled = encode_to_bytes(EncodingJob(source, check_options({"effort": 0, "overviews": "no"})))
            if len(modelled) < len(data):
                data = modelled
                value.coding = "nfz"
        if len(data) >= MAX_ATTACHMENT_BYTES:
            raise NfzError(f"{name} takes {len(data)} bytes; the limit is {MAX_ATTACHMENT_BYTES}")
        self.sealed.append(seal_chunk(len(self.sealed), data))
        return value

    def attribute(self, value: Any, name: str) -> Attribute:
        if isinstance(value, str):
            return str(value)
        if isinstance(value, np.ndarray | np.generic | complex):
            return self.array(np.asarray(value), name)
        if isinstance(value, float) and not math.isfinite(value):
            return self.array(np.asarray(value), name)
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, bytes):
            return Value("bytes", data=value)
        if isinstance(value, list | tuple):
            kind = "list" if isinstance(value, list) else "tuple"
            return Value(kind, items=[self.attribute(item, name) for item in value])
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return Value("dict", items=[self.attribute(part, name) for pair in value.items() for part in pair])
        raise NfzError(f"{name} is of type {type(value).__name__}, which a .nfz cannot hold; make it text or drop it")

    def attributes(self, attributes: Mapping[Any, Any], owner: str) -> Attributes:
        return {str(key): self.attribute(value, f"the attribute {key} of {owner}") for key, value in attributes.items()}

    def companion(self, name: str, dimensions: Any, values: Any, attributes: Mapping[Any, Any]) -> Companion:
        stored = self.array(np.asarray(values), f"the coordinate {name}")
        return Companion(list(map(str, dimensions)), stored, self.attributes(attributes, name))

"""How a tile's cells map to the levels that the walk codes, and back. Spec: 7, Scaling."""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from nfcodec.errors import FormatError
from nfcodec.format.multiscale.mantissas import FloatLayout, code_low_bits, find_bins
from nfcodec.format.wire import Cursor, varint
from nfcodec.format.zones import bits_of
from nfcodec.jit.decorators import kernel

STEP_KIND, LATTICE_KIND, FLOAT_BITS_KIND = range(3)
MAX_LEVEL = 2.0**44
MAX_EXACT = 2**53
SMALLEST_STEP = 2.0**-60
SMALLEST_ORIGIN = 2.0**-100


@kernel
def _to_integers(levels: np.ndarray, multiplier: float, extent: float, low: np.integer, cells: np.ndarray) -> None:
    for at in range(len(levels)):
        steps = min(max(levels[at] * multiplier, 0.0), extent)
        # Without AVX-512, only a conversion to int32 takes a vector at a time.
        cells[at] = low + (np.uint64(np.int32(np.rint(steps))) if extent < 2**31 else np.uint64(np.rint(steps)))


@kernel
def _to_floats(levels: np.ndarray, multiplier: float, origin: float, divisor: float, cells: np.ndarray) -> None:
    for at in range(len(levels)):
        value = levels[at] * multiplier + origin
        cells[at] = value if divisor == 1 else value / divisor


@kernel
def _to_levels(
    numbers: np.ndarray, multiplier: float, origin: float, divisor: float, whole: bool, levels: np.ndarray
) -> None:
    for at in range(len(numbers)):
        level = numbers[at] * divisor - origin
        level = level if multiplier == 1 else level / multiplier
        levels[at] = np.rint(level) if whole else level


@dataclass
class Scaling:
    """An integer is low + level * unit, and a float (origin + level * multiplier) / divisor."""

    span: np.ndarray  # The lowest and the highest coded value.
    multiplier: float = 1.0
    divisor: float = 1.0
    levels_per_bin: int = 0  # Of the last pass; 0 where bins do not hold whole levels.
    origin: float = field(init=False)
    has_low_bits: ClassVar[bool] = False

    def __post_init__(self) -> None:
        low = float(self.span[0])
        self.origin = low if abs(low) >= SMALLEST_ORIGIN else 0.0
        if self.levels_per_bin and not self._integers:
            self.origin = float(np.rint(self.origin * self.divisor / self.multiplier)) * self.multiplier

    @property
    def _integers(self) -> bool:
        return self.span.dtype.kind != "f"

    @property
    def lossless(self) -> bool:
        return self.levels_per_bin == 1

    @property
    def unit(self) -> float:
        return self.multiplier / self.divisor

    @cached_property
    def top(self) -> float:
        return float(self.levels(self.span[1:])[0])

    @property
    def in_range(self) -> bool:
        exact = not self._integers or int(self.span[1]) - int(self.span[0]) < MAX_EXACT
        return exact and self.top <= MAX_LEVEL and abs(self.origin) < np.inf

    def _levels(self, numbers: np.ndarray, origin: float, whole: bool) -> np.ndarray:
        levels = np.empty(numbers.shape)
        _to_levels(numbers.ravel(), self.multiplier, origin, self.divisor, whole, levels.ravel())
        return levels

    def levels_of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """From float64 numbers that need not be cells."""
        return self._levels(numbers, self.origin, whole=False)

    def levels(self, cells: np.ndarray) -> np.ndarray:
        if self._integers and cells.itemsize == 8:
            return self._levels((cells - self.span[0]).view(np.int64), 0.0, whole=False)
        return self._levels(cells, self.origin, whole=self.levels_per_bin > 0 and not self._integers)

    def cells(self, levels: np.ndarray) -> np.ndarray:
        cells = np.empty(levels.shape, self.span.dtype)
        if self._integers:
            unsigned = f"u{cells.itemsize}"
            extent = float(int(self.span[1]) - int(self.span[0]))
            low = self.span.view(unsigned)[0]
            _to_integers(levels.ravel(), self.multiplier, extent, low, cells.view(unsigned).ravel())
        else:
            _to_floats(levels.ravel(), self.multiplier, self.origin, self.divisor, cells.ravel())
        return cells

    def pack_low_bits(self, cells: np.ndarray, coded: np.ndarray) -> bytes:
        """What the levels leave open, if the scaling `has_low_bits`."""
        raise NotImplementedError

    def cells_with(self, levels: np.ndarray, coded: np.ndarray, low_bits: bytes | None) -> np.ndarray:
        raise NotImplementedError

    def pack(self) -> bytes:
        if not self.levels_per_bin:
            return struct.pack("<Bf", STEP_KIND, self.multiplier)
        return (
            bytes([LATTICE_KIND])
            + varint(int(self.multiplier))
            + varint(int(self.divisor))
            + varint(self.levels_per_bin)
        )


class FloatBits(Scaling):
    """Levels are the bins of `mantissas`."""

    has_low_bits = True

    def __init__(self, span: np.ndarray, exponent: int, idle_bits: int) -> None:
        self.span = span
        self.levels_per_bin = 1
        self.layout = FloatLayout.of(span.dtype, exponent, idle_bits)
        self.origin = 0.0
        self._first = self._bins(span)[0]

    def _bins(self, cells: np.ndarray) -> np.ndarray:
        bins = np.empty(cells.shape, np.int64)
        find_bins(bits_of(cells).astype(np.int64).ravel(), self.layout, bins.ravel())
        return bins

    def levels(self, cells: np.ndarray) -> np.ndarray:
        return (self._bins(cells) - self._first).astype(np.float64)

    def pack_low_bits(self, cells: np.ndarray, coded: np.ndarray) -> bytes:
        stream = np.zeros(cells.size + 2, "<u8")
        bits = bits_of(cells).astype(np.int64).ravel()
        count = code_low_bits(self._bins(cells).ravel(), coded.ravel(), self.layout, bits, stream, True)
        return stream.view(np.uint8)[: -(-count // 8)].tobytes()

    def cells_with(self, levels: np.ndarray, coded: np.ndarray, low_bits: bytes | None) -> np.ndarray:
        """With no `low_bits`, each cell is the first of its bin."""
        bins = levels.clip(0, self.top, out=levels).astype(np.int64).ravel() + self._first
        data = low_bits or b""
        stream = np.frombuffer(data + bytes(16 - len(data) % 8), "<u8").copy()
        bits = np.zeros_like(bins)
        count = code_low_bits(bins, coded.ravel(), self.layout, bits, stream, False)
        if low_bits is not None and -(-count // 8) != len(low_bits):
            raise FormatError("its low bits do not end where they should")
        return bits.astype(f"i{self.span.itemsize}").view(self.span.dtype).reshape(levels.shape)

    def pack(self) -> bytes:
        return bytes([FLOAT_BITS_KIND]) + varint(self.layout.exponent) + varint(self.layout.idle_bits)


def unpack_scaling(cursor: Cursor, span: np.ndarray) -> Scaling:
    kind = cursor.byte()
    floats = span.dtype.kind == "f"
    scaling = None
    if kind == STEP_KIND:
        if SMALLEST_STEP <= (step := struct.unpack("<f", cursor.take(4))[0]) < np.inf:
            scaling = Scaling(span, step)
    elif kind == LATTICE_KIND:
        multiplier, divisor, levels_per_bin = numbers = [cursor.varint() for _ in range(3)]
        if min(numbers) >= 1 and max(numbers) <= MAX_EXACT and levels_per_bin < 2**23 and (floats or divisor == 1):
            scaling = Scaling(span, float(multiplier), float(divisor), levels_per_bin)
    elif kind == FLOAT_BITS_KIND and floats:
        exponent = cursor.varint()
        idle_bits = cursor.varint()
        limits = np.finfo(span.dtype)
        if 1 <= exponent < (1 << limits.nexp) + limits.nmant and idle_bits <= limits.nmant:
            scaling = FloatBits(span, exponent, idle_bits)
    if scaling is None or not scaling.in_range:
        raise FormatError("its scaling is not valid")
    return scaling

"""Section 7, "Scaling": between cells and levels."""

import math
from dataclasses import dataclass

import numpy as np

from .conventions import InvalidFile, Reader, clamp, require, wrap_to_int64
from .near_lattice import NearLattice

STEPS, LATTICE, FLOAT_BITS, NEAR_LATTICE = 0, 1, 2, 3
MAX_LEVEL = 2**44


@dataclass
class Linear:
    """Kinds 0 and 1."""

    low: np.generic
    high: np.generic
    multiplier: float
    divisor: float
    width: int

    def __post_init__(self) -> None:
        self.dtype = self.low.dtype
        self.is_float = self.dtype.kind == "f"
        self.on_lattice = self.width > 0
        self.origin = 0.0 if abs(float(self.low)) < 2**-100 else float(self.low)
        if not self.is_float:
            require(self.divisor == 1, "integers need a divisor of 1")
            require(int(self.high) - int(self.low) < 2**53, "the coded zones span too much")
        elif self.on_lattice:
            self.origin = np.rint(self.origin * self.divisor / self.multiplier) * self.multiplier
            require(math.isfinite(self.origin), "the lattice's origin is not finite")

    def level(self, value: np.generic) -> float:
        if not self.is_float:
            return float(wrap_to_int64(int(value) - int(self.low))) / self.multiplier
        level = (float(value) * self.divisor - self.origin) / self.multiplier
        return np.rint(level) if self.on_lattice else level

    def cells(self, levels: np.ndarray) -> np.ndarray:
        if self.is_float:
            return ((levels * self.multiplier + self.origin) / self.divisor).astype(self.dtype)
        above_low = np.rint(clamp(levels * self.multiplier, 0, int(self.high) - int(self.low)))
        # Python's integers, because an f64 cannot hold every 64-bit cell.
        return np.array([int(self.low) + int(distance) for distance in above_low], self.dtype)


@dataclass
class FloatBits:
    """Kind 2. The model gives a cell's bin, and the bits that the bin leaves open are stored as they are."""

    low: np.generic
    exponent: int
    idle: int
    width: int = 1

    def __post_init__(self) -> None:
        self.dtype = self.low.dtype
        require(self.dtype.kind == "f", "only floats have the float bits scaling")
        self.bits_type = np.dtype(f"u{self.dtype.itemsize}")
        self.mantissa_bits, self.exponent_bits = (23, 8) if self.dtype == np.float32 else (52, 11)
        self.sign_bit = 2 ** (self.exponent_bits + self.mantissa_bits)
        require(1 <= self.exponent < 2**self.exponent_bits + self.mantissa_bits, "the exponent is out of range")
        require(self.idle <= self.mantissa_bits, "too many idle bits")

    def bin(self, value: np.generic) -> int:
        negative, magnitude = divmod(int(value.view(self.bits_type)), self.sign_bit)
        e, m = divmod(magnitude, 2**self.mantissa_bits)
        size = (m + (2**self.mantissa_bits if e > 0 else 0)) >> min(max(self.exponent - max(e, 1), 0), 63)
        return -1 - size if negative else size

    def level(self, value: np.generic) -> float:
        return float(self.bin(value) - self.bin(self.low))

    def start_and_open_bits(self, size: int) -> tuple[int, int]:
        if size == 0:
            return 0, self.exponent_bits + self.mantissa_bits
        open_bits = max(min(self.mantissa_bits + 1 - size.bit_length(), self.exponent - 1), 0)
        return (size << open_bits) + ((self.exponent - open_bits - 1) << self.mantissa_bits), open_bits

    def cells(self, levels: np.ndarray, top: float, low_bits: bytes) -> np.ndarray:
        lowest_bin = self.bin(self.low)
        reader = BitReader(low_bits)
        cells = []
        for level in clamp(levels, 0, top):
            cell_bin = int(level) + lowest_bin
            sign, size = (self.sign_bit, -1 - cell_bin) if cell_bin < 0 else (0, cell_bin)
            start, open_bits = self.start_and_open_bits(size)
            bits = start | (reader.read(max(open_bits - self.idle, 0)) << self.idle) | sign
            cells.append(bits % (2 * self.sign_bit))
        require((reader.position + 7) // 8 == len(low_bits), "the low bits do not end in their last byte")
        return np.array(cells, self.bits_type).view(self.dtype)


@dataclass
class BitReader:
    data: bytes
    position: int = 0

    def read(self, count: int) -> int:
        first_byte, skipped = divmod(self.position, 8)
        self.position += count
        enough_bytes = self.data[first_byte : (self.position + 7) // 8]
        return (int.from_bytes(enough_bytes, "little") >> skipped) % 2**count


def read_scaling(reader: Reader, low: np.generic, high: np.generic, version: int) -> Linear | FloatBits | NearLattice:
    kind = reader.byte()
    if kind == STEPS:
        step = float(reader.values(np.float32, 1)[0])
        require(2**-60 <= step < math.inf, "the step is out of range")
        return Linear(low, high, multiplier=step, divisor=1.0, width=0)
    if kind == LATTICE:
        multiplier, divisor, width = reader.varint(), reader.varint(), reader.varint()
        require(1 <= multiplier <= 2**53 and 1 <= divisor <= 2**53 and 1 <= width < 2**23, "a lattice is out of range")
        return Linear(low, high, float(multiplier), float(divisor), width)
    if kind == FLOAT_BITS:
        return FloatBits(low, exponent=reader.varint(), idle=reader.varint())
    if kind == NEAR_LATTICE and version > 1:
        widened = reader.byte() != 0
        return NearLattice(low, high, widened, *reader.values(np.float64, 2).tolist())
    raise InvalidFile(f"unknown scaling {kind}")
